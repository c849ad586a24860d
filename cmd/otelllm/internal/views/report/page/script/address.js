// The page's address holds all that is on show, so a link, a reload and Back all work:
// #run=1&request=r12&nth=2&zoom=1.5~2.5&range=1~3&find=r12
// zoom is the timeline's and range is the lists', in seconds from the run's start.
// nth tells apart requests with one id, and find is what was last searched for.

const writeSpan = (span) => span?.map((time) => Math.round(time) / 1e6).join("~");

function readSpan(text) {
  const span = text?.split("~").map((seconds) => Math.round(Number(seconds) * 1e6));
  return span?.length === 2 && span.every(Number.isFinite) && span[0] < span[1] ? span : undefined;
}

export function readAddress() {
  const fields = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return { ...fields, run: Number(fields.run ?? 0), nth: Number(fields.nth ?? 1), zoom: readSpan(fields.zoom), range: readSpan(fields.range) };
}

export function addressOf({ request, run = request.run, zoom, range, find }) {
  const nth = request ? run.namesakes.get(request.id).indexOf(request) + 1 : 1;
  const fields = { run: run.index, request: request?.id, nth: nth > 1 && nth, zoom: writeSpan(zoom), range: writeSpan(range), find };
  return `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => value))}`.replaceAll("%7E", "~");
}
