// Unpacks the page's data, and works out what was left out of it to keep it small.

const MAP_COLUMNS = 400;

// MEASURES give the start and the length of the stretch of a request that each list
// ranks. Requests that tell the same story are listed once.
export const MEASURES = [
  { of: (request) => [request.start, request.end - request.start], story: (request) => request.parent || request },
  { of: (request) => [request.start, request.firstToken ?? 0], story: (request) => request.parent || request },
  { of: ({ start, gap = [0, 0] }) => [start + gap[0], gap[1]], story: ({ start, gap }) => Math.round((start + gap[0] + gap[1]) / 100) },
];

// unpack returns the first line of the data, with the runs that follow it.
export async function unpack(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const unzipped = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
  const lines = unzipped.trimEnd().split("\n").map((line) => JSON.parse(line));
  const runs = [];
  for (let i = 1; i < lines.length; i += lines[i].count + 1) {
    const run = Object.assign(lines[i], { index: runs.length, requests: lines.slice(i + 1, i + 1 + lines[i].count) });
    expandSteps(run.steps);
    expandRequests(run);
    run.load = loadOf(run);
    runs.push(run);
  }
  return { ...lines[0], runs };
}

function expandSteps(steps) {
  steps.count = steps.length?.length ?? 0;
  [steps.number, steps.start] = [0, 1].map(() => new Float64Array(steps.count));
  for (let i = 0, last = 0, end = 0; i < steps.count; i++) {
    last += steps.skip[i] + 1;
    steps.number[i] = last;
    steps.start[i] = end + steps.pause[i];
    end = steps.start[i] + steps.length[i];
  }
}

// expandRequests turns each reference into its request. One that the input lacks stays an id.
function expandRequests(run) {
  const resolve = (reference) => (typeof reference === "number" ? run.requests[reference] : reference);
  run.namesakes = Map.groupBy(run.requests, (request) => request.id);
  run.requests.forEach((request, index) => {
    const { segments = [], steps = [], causes = [], named = [], waits = 0, blame = [] } = request, before = run.requests[index - 1];
    Object.assign(request, { run, index, segments, steps, culprit: resolve(blame[0]), blamed: blame[1] });
    request.start = (before?.start ?? 0) + request.after;
    [request.served, request.end] = [segments.slice(0, waits), segments].map((some) => some.reduce((end, [, length]) => end + length, request.start));
    for (const range of steps) range[0] += before?.steps[0]?.[0] ?? 0;
    request.causes = causes.map(([name, time, by]) => ({ name, time, by: resolve(by) }));
    request.named = [...named.map(resolve), ...request.causes.map(({ by }) => by)].filter((other) => other?.id);
  });
  for (const culprit of run.culprits) culprit.who = resolve(culprit.who);
}

// loadOf gives the mean number of open requests in each column of the map of a run.
function loadOf(run) {
  const load = new Array(MAP_COLUMNS).fill(0), column = (time) => (MAP_COLUMNS * time) / Math.max(run.length, 1);
  for (const request of run.requests) {
    const from = column(request.start), to = Math.min(column(request.end), MAP_COLUMNS);
    for (let i = Math.floor(from); i < to; i++) load[i] += Math.min(to, i + 1) - Math.max(from, i);
  }
  return load;
}

// worstOf lists the requests whose measured stretch touches a range, the worst first.
export function worstOf(run, measure, [from, to] = [0, run.length]) {
  const touching = run.requests.map((request) => [request, ...measure.of(request)])
    .filter(([, start, length]) => length > 0 && start <= to && start + length >= from);
  return touching.sort((a, b) => b[2] - a[2]).map(([request]) => request);
}

// sharedSteps counts the steps in both of two ascending lists of ranges.
function sharedSteps(ours, theirs) {
  let shared = 0;
  for (let i = 0, j = 0; i < ours.length && j < theirs.length; ) {
    const ourEnd = ours[i][0] + ours[i][1], theirEnd = theirs[j][0] + theirs[j][1];
    shared += Math.max(Math.min(ourEnd, theirEnd) - Math.max(ours[i][0], theirs[j][0]), 0);
    if (ourEnd < theirEnd) i++;
    else j++;
  }
  return shared;
}

// companionsOf maps the requests that shared a request's steps to how many they shared.
export function companionsOf(request) {
  const others = request.run.requests.filter((other) => other !== request && other.start <= request.end && other.end >= request.start);
  return new Map(others.map((other) => [other, sharedSteps(request.steps, other.steps)]).filter(([, shared]) => shared > 0));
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
