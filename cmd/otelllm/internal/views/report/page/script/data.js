// Unpacks the page's data, and works out what was left out of it to keep it small.

// With more lanes than this, waits move to lanes of their own, so that a long queue does
// not hide the requests that are running.
const MOST_SHARED_LANES = 48;

const lengthOf = (segments) => segments.reduce((sum, [, length]) => sum + length, 0);

// MEASURES give the start and the length of the stretch of a request that each list
// ranks. Requests that tell the same story are listed once.
export const MEASURES = [
  { of: (request) => [request.start, request.end - request.start], story: (request) => request.parent || request },
  { of: (request) => [request.start, request.firstToken ?? 0], story: (request) => request.parent || request },
  { of: ({ start, gap }) => [gap?.start ?? start, gap?.length ?? 0], story: ({ gap, run }) => `${Math.round((gap.start + gap.length) / 100)} ${run.label}` },
];

// unpack returns the first line of the data, with the steps and requests that follow it.
export async function unpack(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const unzipped = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
  const lines = unzipped.trimEnd().split("\n").values(), next = () => JSON.parse(lines.next().value);
  const report = next();
  report.fleets.forEach((fleet, index) => {
    for (const run of fleet.runs) Object.assign(run, { fleet, steps: expandSteps(next()), requests: Array.from({ length: run.count }, next) });
    Object.assign(fleet, { index, requests: fleet.runs.flatMap((run) => run.requests) });
    for (const [index, request] of fleet.requests.entries()) request.index = index;
    fleet.runs.forEach(expandRequests);
  });
  return report;
}

function expandSteps({ columns, remarks }) {
  const steps = { ...columns, remarks, count: columns.skip?.length ?? 0 };
  [steps.number, steps.start] = [0, 1].map(() => new Float64Array(steps.count));
  for (let i = 0, last = 0, end = 0; i < steps.count; i++) {
    last += steps.skip[i] + 1;
    steps.number[i] = last;
    steps.start[i] = end + steps.pause[i];
    end = steps.start[i] + steps.length[i];
  }
  return steps;
}

// expandRequests turns each reference into its request. One that the input lacks stays an id.
function expandRequests(run) {
  const resolve = (reference) => (typeof reference === "number" ? run.fleet.requests[reference] : reference);
  for (const request of run.requests) {
    const { start, segments = [], causes = [], gap } = request, delays = gap ? [gap, ...causes] : causes;
    for (const delay of delays) delay.by = resolve(delay.by);
    const named = delays.map(({ by }) => by).filter((other) => other.id);
    Object.assign(request, { run, segments, causes, named, culprit: resolve(request.culprit), end: start + lengthOf(segments) });
  }
}

// place gives each stretch a lane that is free for its time, and returns how many it took.
function place(stretches) {
  const edges = stretches.flatMap((stretch) => [[stretch.start, 1, stretch], [stretch.end, 0, stretch]]), free = [];
  let lanes = 0;
  for (const [, begins, stretch] of edges.sort((a, b) => a[0] - b[0] || a[1] - b[1])) {
    if (begins) stretch.lane = free.pop() ?? lanes++;
    else free.push(stretch.lane);
  }
  return lanes;
}

// layOut returns the stretches of a run's requests that are served and that wait, with their lanes.
export function layOut({ requests }) {
  const stretches = (of) => requests.map((request) => ({ request, ...of(request) })).filter(({ start, end }) => start < end);
  const whole = stretches(({ start, end }) => ({ start, end }));
  if (place(whole) <= MOST_SHARED_LANES) return [whole, []];
  const servedAt = ({ start, end, segments }) => {
    const first = segments.findIndex(([part]) => part !== "frontend" && part !== "queue");
    return first < 0 ? end : start + lengthOf(segments.slice(0, first));
  };
  const apart = [stretches((r) => ({ start: servedAt(r), end: r.end })), stretches((r) => ({ start: r.start, end: servedAt(r) }))];
  apart.forEach(place);
  return apart;
}

// worstOf lists the requests whose measured stretch touches a range, the worst first.
export function worstOf(fleet, measure, [from, to] = [0, fleet.length]) {
  const touching = fleet.requests.map((request) => [request, ...measure.of(request)])
    .filter(([, start, length]) => length > 0 && start <= to && start + length >= from);
  return touching.sort((a, b) => b[2] - a[2]).map(([request]) => request);
}

// barsOf has, for each bin, the worst of the requests whose measured stretch began in it.
export function barsOf(fleet, measure) {
  const bars = new Array(fleet.bins).fill(null);
  for (const request of worstOf(fleet, measure)) bars[Math.floor((measure.of(request)[0] * fleet.bins) / (fleet.length + 1))] ??= request;
  return bars;
}

// firstIndex finds where a test turns true, in a list of that length.
export function firstIndex(length, test) {
  let low = 0;
  for (let high = length; low < high; ) {
    const middle = (low + high) >> 1;
    if (test(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}
