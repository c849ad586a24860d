
// Unpacks the data, and explains the request that is picked. Text from the input
// reaches the page only as text nodes.

const LISTED_COMPANIONS = 12;
const MAP_COLUMNS = 400;

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

async function unpack(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// expand works out what was left out of a run's data to keep it small.
function expand(run) {
  const { steps } = run;
  steps.count = steps.length?.length ?? 0;
  [steps.number, steps.start] = [0, 1].map(() => new Float64Array(steps.count));
  for (let i = 0, number = 0, end = 0; i < steps.count; i++) {
    steps.number[i] = number += steps.skip[i] + 1;
    steps.start[i] = end + steps.pause[i];
    end = steps.start[i] + steps.length[i];
  }
  run.load = new Array(MAP_COLUMNS).fill(0);
  const column = (time) => (MAP_COLUMNS * time) / Math.max(run.length, 1);
  run.requests.forEach((request, index) => {
    request.index = index;
    request.segments ??= [];
    request.steps ??= [];
    request.end = request.segments.reduce((end, [, length]) => end + length, request.start);
    const from = column(request.start), to = Math.min(column(request.end), MAP_COLUMNS);
    for (let i = Math.floor(from); i < to; i++) run.load[i] += Math.min(to, i + 1) - Math.max(from, i);
  });
  return run;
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

function companionsOf(request) {
  const others = run.requests.filter((other) => other !== request && other.start <= request.end && other.end >= request.start);
  return new Map(others.map((other) => [other, sharedSteps(request.steps, other.steps)]).filter(([, shared]) => shared > 0));
}

function row(...cells) {
  return element("tr", "", ...cells.map((cell) => (cell.tagName === "TD" ? cell : element("td", "", cell))));
}

function budgetOf(request) {
  const total = request.budget.reduce((sum, spent) => sum + spent, 0);
  const bar = element("div", "bar"), table = element("table", "");
  request.budget.forEach((spent, part) => {
    if (spent <= 0) return;
    const name = partNames[part], percent = (100 * spent) / total;
    bar.appendChild(element("span", name)).style.flexGrow = percent;
    table.append(row(element("span", name, element("i", ""), name), duration(spent), percent < 1 ? "<1%" : `${Math.round(percent)}%`));
  });
  return total > 0 ? [element("h4", "", `Where its ${duration(total)} went`), bar, table] : [];
}

function listOf(request, companions) {
  if (!request.steps.length) return [];
  const isCulprit = (other) => other.index === request.culprit;
  const closest = [...companions].sort(([a, m], [b, n]) => isCulprit(b) - isCulprit(a) || n - m).slice(0, LISTED_COMPANIONS);
  const table = element("table", "companions", ...closest.map(([other, shared]) => {
    const link = element("button", "id", other.id);
    link.dataset.request = other.index;
    return row(link, element("td", "culprit", isCulprit(other) ? "culprit" : ""), countOf(shared, "step"));
  }));
  const steps = countOf(request.steps.reduce((sum, [, n]) => sum + n, 0), "step");
  const who = companions.size ? countOf(companions.size, "request") : "No other request";
  const rest = companions.size - closest.length;
  return [element("h4", "", `${who} here shared its ${steps}`), table, element("small", "", rest ? `and ${count(rest)} more` : "")];
}

function pick(request) {
  picked = request;
  const companions = request ? companionsOf(request) : new Map();
  timeline.show(run, request, companions);
  byId("zoom-request").disabled = !request;
  byId("zoom-gap").disabled = !request?.gap;
  if (!request) return byId("inspector").replaceChildren("The input has no requests of this run.");
  byId("inspector").replaceChildren(
    element("h3", "", request.id),
    element("small", "", request.facts),
    element("small", "", `trace ${request.trace}`),
    ...request.sentences.map((sentence, i) => element("p", i ? "sentence" : "lead", sentence)),
    ...budgetOf(request),
    ...listOf(request, companions),
  );
  byId("inspector").scrollTop = 0;
}

function zoomAround(start, end, margin) {
  timeline.zoomTo(start - margin * (end - start), end + margin * (end - start));
}

function jumpTo(request) {
  pick(request);
  if (request) zoomAround(request.start, request.end, 0.15);
  else timeline.zoomTo(0, run.length);
}

// showRun opens on the slowest request, unless it is given another.
function showRun(index, request) {
  run = runs[index];
  for (const tab of document.querySelectorAll("[data-run]")) tab.ariaPressed = Number(tab.dataset.run) === index;
  for (const lists of document.querySelectorAll("[data-lists]")) lists.hidden = Number(lists.dataset.lists) !== index;
  jumpTo(request ?? run.requests[document.querySelector(`[data-lists="${index}"] [data-request]`)?.dataset.request ?? 0]);
}

// search looks for a whole id before a part of one, and in the run on show first.
function search(text) {
  const isWhole = (request) => request.id === text || request.trace === text.toLowerCase().padStart(32, "0");
  for (const matches of [isWhole, (request) => request.id.includes(text)]) {
    for (const candidate of [run, ...runs]) {
      const request = candidate.requests.find(matches);
      if (!request) continue;
      showRun(runs.indexOf(candidate), request);
      return true;
    }
  }
  return false;
}

const runs = (await unpack(JSON.parse(byId("data").textContent))).map(expand);
const timeline = new Timeline(byId("timeline"), byId("tip"), pick);
let run, picked;

document.onclick = ({ target }) => {
  const { request, run: index } = target.closest("button")?.dataset ?? {};
  if (index) showRun(Number(index));
  if (!request) return;
  jumpTo(run.requests[request]);
  document.querySelector(".explorer").scrollIntoView({ block: "nearest", behavior: "smooth" });
};
const field = document.querySelector("#search input");
field.oninput = () => field.setCustomValidity("");
byId("search").onsubmit = (event) => {
  event.preventDefault();
  field.setCustomValidity(search(field.value.trim()) ? "" : "No request here has that id.");
  field.reportValidity();
};
byId("zoom-gap").onclick = () => zoomAround(picked.start + picked.gap[0], picked.start + picked.gap[0] + picked.gap[1], 1.5);
byId("zoom-request").onclick = () => jumpTo(picked);
byId("zoom-run").onclick = () => timeline.zoomTo(0, run.length);
byId("zoom-in").onclick = () => timeline.zoomBy(0.5);
byId("zoom-out").onclick = () => timeline.zoomBy(2);

showRun(0);
