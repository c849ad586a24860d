// Shows what the address says, and turns what a person does into a new address.

import { addressOf, readAddress } from "./address.js";
import { drawLatencies, RunCharts } from "./charts.js";
import { companionsOf, MEASURES, unpack, worstOf } from "./data.js";
import { byId } from "./dom.js";
import { inspect } from "./inspector.js";
import { showLists } from "./lists.js";
import { search, showMatches } from "./search.js";
import { Timeline } from "./timeline.js";

// Browsers limit how often an address may change, so a drag is written once it rests.
const REST_MS = 200;

const report = await unpack(JSON.parse(byId("data").textContent));
const timeline = new Timeline((request) => go({ ...shown, request, zoom: timeline.zoom, find: undefined }), () => {
  clearTimeout(resting);
  resting = setTimeout(writeZoom, REST_MS);
});
let shown = {}, runCharts, resting;

const around = (start, length, margin) => [start - margin * length, start + (1 + margin) * length];

function writeZoom() {
  if (resting) history.replaceState(null, "", addressOf({ ...shown, zoom: timeline.zoom }));
  clearTimeout(resting);
  resting = undefined;
}

function visit(address) {
  writeZoom();
  if (address !== location.hash) history.pushState(null, "", address);
  show();
}

const go = (view) => visit(addressOf(view));

// requested opens on the slowest request, but never in place of one that was asked for.
function requested(address) {
  const run = report.runs[address.run] ?? report.runs[0], { range } = address;
  const named = run.namesakes.get(address.request)?.[address.nth - 1];
  const find = address.find ?? (named ? undefined : address.request), matches = find ? search(report, run, find) : [];
  const request = named ?? (find ? matches[0] : worstOf(run, MEASURES[0], range)[0]);
  return { run: request?.run ?? run, request, range, find, matches };
}

function showRun(run) {
  for (const part of document.querySelectorAll("[data-run]")) part.hidden = Number(part.dataset.run) !== run.index;
  for (const [i, tab] of [...byId("runs").children].entries()) tab.ariaCurrent = i === run.index;
  runCharts?.destroy();
  runCharts = new RunCharts(run, (range, measure = 0) => go({ run, range, zoom: range, request: worstOf(run, MEASURES[measure], range)[0] }));
}

function show() {
  const address = readAddress(), before = shown;
  shown = requested(address);
  const { run, request, range, find, matches } = shown;
  const companions = request ? companionsOf(request) : new Map();
  const newRange = run !== before.run || String(range) !== String(before.range);
  if (run !== before.run) showRun(run);
  if (newRange) showLists(run, range);
  if (newRange || request !== before.request) inspect(request, companions);
  runCharts.highlight(range);
  showMatches(report, find, matches, request);
  timeline.show(run, request, companions, address.zoom ?? (request ? around(...MEASURES[0].of(request), 0.15) : [0, run.length]));
  byId("zoom-request").disabled = !request;
  byId("zoom-gap").disabled = !request?.gap;
}

// reveal brings the answer into view, and gives it the focus that the link had.
function reveal() {
  document.querySelector("#inspector h3")?.focus({ preventScroll: true });
  const { top, height } = document.querySelector("aside").getBoundingClientRect();
  if (top < 0 || top + Math.min(height, 400) > innerHeight) document.querySelector(".explorer").scrollIntoView();
}

document.onclick = (event) => {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const toRequest = link.matches(".id, aside a");
  visit(link.getAttribute("href"));
  if (toRequest) reveal();
  else if (!link.isConnected) document.querySelector(".lists a")?.focus({ preventScroll: true });
};

byId("search").onsubmit = (event) => {
  event.preventDefault();
  const find = event.target[0].value.trim(), [request] = find ? search(report, shown.run, find) : [];
  if (!request) return showMatches(report, find, []);
  go({ request, find });
  reveal();
};

const zooms = {
  "zoom-gap": () => around(...MEASURES[2].of(shown.request), 1.5), "zoom-request": () => undefined, "zoom-run": () => [0, shown.run.length],
  "zoom-in": () => timeline.zoomedBy(0.5), "zoom-out": () => timeline.zoomedBy(2),
};
for (const [id, zoom] of Object.entries(zooms)) byId(id).onclick = () => go({ ...shown, zoom: zoom() });

addEventListener("popstate", () => {
  clearTimeout(resting);
  resting = undefined;
  show();
});
show();
drawLatencies(report.latencies);
