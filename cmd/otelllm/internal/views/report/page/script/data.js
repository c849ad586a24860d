// Unpacks the page's data, and ranks its requests. Times are in microseconds.

// MEASURES give the stretch of a request that each list ranks. Requests that tell the same
// story are listed once.
export const MEASURES = [
  { of: (request) => request, story: (request) => request.parent || request },
  { of: ({ start, firstToken }) => ({ start, end: start + firstToken }), story: (request) => request.parent || request },
  { of: ({ start, gap }) => gap ?? { start, end: start }, story: ({ gap, run }) => `${Math.round(gap.end / 100)} ${run.label}` },
];

export const lengthOf = ({ start, end }) => end - start;
export const touches = ([from, to]) => ({ start, end }) => start <= to && end >= from;

// unpack returns the fleets. Each line of the data belongs to the last fleet or run before it.
export async function unpack(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length), fleets = [];
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const unzipped = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
  for (const line of unzipped.trimEnd().split("\n")) {
    const item = JSON.parse(line), fleet = fleets.at(-1), run = fleet?.runs.at(-1);
    if (item.charts) fleets.push({ ...item, index: fleets.length, runs: [], requests: [] });
    else if (item.label !== undefined) fleet.runs.push({ ...item, fleet, steps: [], requests: [] });
    else if (Array.isArray(item)) run.steps.push(stepAfter(run.steps.at(-1), item, fleet));
    else fleet.requests.push(addRequest(run, item));
  }
  for (const { requests } of fleets) resolve(requests);
  return fleets;
}

function addRequest(run, request) {
  let end = request.start;
  const segments = request.segments.map(([part, length]) => {
    end += length;
    return { part, start: end - length, end };
  });
  if (request.gap) request.gap.end = request.gap.start + request.gap.length;
  run.requests.push(Object.assign(request, { run, index: run.fleet.requests.length, segments, end, prefills: [] }));
  return request;
}

function stepAfter(last, [skipped, pause, length, batch, prefill, waiting, kv, heaviest, remark], { requests }) {
  const start = (last?.end ?? 0) + pause, number = (last?.number ?? 0) + skipped + 1;
  const step = { number, start, end: start + length, batch, prefill, waiting, kv, heaviest: typeof heaviest === "number" ? requests[heaviest] : undefined, remark };
  step.heaviest?.prefills.push(step);
  return step;
}

// resolve turns each reference into its request. One that the input lacks stays an id.
function resolve(requests) {
  const find = (reference) => (typeof reference === "number" ? requests[reference] : reference);
  for (const request of requests) {
    const delays = request.gap ? [request.gap, ...request.causes] : request.causes;
    for (const delay of delays) delay.by = find(delay.by);
    Object.assign(request, { named: delays.map(({ by }) => by).filter((other) => other.id), culprit: find(request.culprit) });
  }
}

// worstOf lists the requests whose measured stretch touches a range, the worst first.
export function worstOf(requests, measure, range = [0, Infinity]) {
  const length = (request) => lengthOf(measure.of(request));
  return requests.filter((request) => length(request) > 0 && touches(range)(measure.of(request))).sort((a, b) => length(b) - length(a));
}
