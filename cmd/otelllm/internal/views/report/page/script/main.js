// Shows what the address says, and turns what a person does into a new address.

import { addressOf, readAddress } from "./address.js";
import { cover, drawCharts, fitCharts } from "./charts.js";
import { MEASURES, unpack, worstOf } from "./data.js";
import { byId } from "./dom.js";
import { around } from "./format.js";
import { inspect } from "./inspector.js";
import { showLists } from "./lists.js";
import { search, showMatches } from "./search.js";
import { redrawTimeline, showTimeline, timeline } from "./timeline.js";

// Browsers limit how often an address may change, so a drag is written once it rests.
const REST_MS = 200;

const fleets = await unpack(JSON.parse(byId("data").textContent));
timeline.onPick = (request) => go({ ...shown, request, zoom: timeline.zoom, find: undefined });
timeline.onMove = () => {
  clearTimeout(resting);
  resting = setTimeout(() => history.replaceState(null, "", addressOf({ ...shown, zoom: timeline.zoom })), REST_MS);
};
let shown = {}, resting;

function visit(address) {
  if (address !== location.hash) history.pushState(null, "", address);
  show();
}

const go = (view) => visit(addressOf(view));

// requested opens on the slowest request, but never in place of one that was asked for.
function requested(address) {
  const fleet = fleets[address.fleet] ?? fleets[0], { range, zoom } = address;
  const numbered = fleet.requests[address.n], named = numbered?.id === address.request ? numbered : undefined;
  const find = address.find ?? (named ? undefined : address.request), matches = find ? search(fleets, fleet, find) : [];
  const request = named ?? (find ? matches[0] : worstOf(fleet.requests, MEASURES[0], range)[0]);
  return { fleet: request?.run.fleet ?? fleet, request, range, zoom, find, matches };
}

function showFleet(fleet) {
  for (const part of document.querySelectorAll("[data-fleet]")) part.hidden = Number(part.dataset.fleet) !== fleet.index;
  for (const [i, tab] of [...byId("fleets").children].entries()) tab.ariaCurrent = i === fleet.index;
  drawCharts(fleet, (range, measure = 0) => {
    go({ fleet, range, zoom: range, request: worstOf(fleet.requests, MEASURES[measure], range)[0] });
    // On a phone the lists are one above another.
    const list = document.querySelector(".lists").children[measure];
    (list.offsetTop > list.parentElement.offsetTop ? list : byId("range")).scrollIntoView();
  }, (request) => {
    go({ request, range: shown.range });
    reveal();
  });
}

function show() {
  const before = shown;
  shown = requested(readAddress());
  const { fleet, request, range, zoom, find, matches } = shown, run = request?.run ?? fleet.runs[0];
  const newRange = fleet !== before.fleet || String(range) !== String(before.range);
  if (fleet !== before.fleet) showFleet(fleet);
  if (newRange) showLists(fleet, range);
  if (newRange || request !== before.request) inspect(request);
  cover(document.body, fleet, range);
  showMatches(fleets, find, matches, request);
  showTimeline(run, request, zoom ?? (request ? around(request, 0.15) : [0, fleet.length]));
  byId("engine").textContent = run.label;
  byId("zoom-request").disabled = !request;
  byId("zoom-gap").disabled = !request?.gap;
}

function bringOnScreen(part) {
  const { top, height } = part.getBoundingClientRect();
  if (top < 0 || top + Math.min(height, 600) > innerHeight) part.scrollIntoView();
}

// reveal brings what the address asks for into view. A request gets the focus that the link had.
function reveal() {
  const { request, find, range } = readAddress();
  if (request || find) {
    document.querySelector("#inspector h3")?.focus({ preventScroll: true });
    bringOnScreen(document.querySelector(".explorer"));
  } else if (range) {
    byId("why").scrollIntoView();
  }
}

document.onclick = (event) => {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  visit(link.getAttribute("href"));
  if (link.matches(".step")) return bringOnScreen(document.querySelector(".view"));
  if (!link.isConnected) document.querySelector(".lists a")?.focus({ preventScroll: true });
  reveal();
};

byId("search").onsubmit = (event) => {
  event.preventDefault();
  const find = event.target[0].value.trim(), [request] = find ? search(fleets, shown.fleet, find) : [];
  if (!request) return showMatches(fleets, find, []);
  go({ request, find });
  reveal();
};

const zoomedBy = (margin) => around({ start: timeline.zoom[0], end: timeline.zoom[1] }, margin);
const zooms = {
  "zoom-gap": () => around(shown.request.gap, 1.5), "zoom-request": () => undefined, "zoom-run": () => [0, shown.fleet.length],
  "zoom-in": () => zoomedBy(-0.25), "zoom-out": () => zoomedBy(0.5),
};
for (const [id, zoom] of Object.entries(zooms)) byId(id).onclick = () => go({ ...shown, zoom: zoom() });

function arrive() {
  show();
  // The charts get their heights once this task is over.
  queueMicrotask(reveal);
}
addEventListener("popstate", arrive);
arrive();

matchMedia("(prefers-color-scheme: dark)").onchange = fitCharts;
new ResizeObserver(() => {
  fitCharts();
  redrawTimeline();
}).observe(document.querySelector("header"));
