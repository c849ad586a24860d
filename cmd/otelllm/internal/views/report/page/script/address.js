// The page's address holds all that is on show, so a link, a reload and Back all work:
// #fleet=1&request=r12&n=40&zoom=1.5~2.5&range=1~3&find=r12
// zoom is the timeline's and range is the lists', in seconds from the fleet's start.
// n tells apart requests with one id, and find is what was last searched for.

const writeSpan = (span) => span?.map((time) => Math.round(time) / 1e6).join("~");

function readSpan(text) {
  const span = text?.split("~").map((seconds) => Math.round(Number(seconds) * 1e6));
  return span?.length === 2 && span.every(Number.isFinite) && span[0] <= span[1] ? span : undefined;
}

export function readAddress() {
  const fields = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return { ...fields, zoom: readSpan(fields.zoom), range: readSpan(fields.range) };
}

export function addressOf({ request, fleet = request.run.fleet, zoom, range, find }) {
  const fields = { fleet: fleet.index, request: request?.id, n: request?.index, zoom: writeSpan(zoom), range: writeSpan(range), find };
  return `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => value !== undefined))}`.replaceAll("%7E", "~");
}
