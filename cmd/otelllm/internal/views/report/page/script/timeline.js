// The timeline's view of a run, and what the pointer and the keys do to it.

import { touches } from "./data.js";
import { byId } from "./dom.js";
import { clamp } from "./format.js";
import { describe, GUTTER, Painter } from "./painter.js";

// timeline has the run, the picked request and the zoom that are on show. Its onPick is
// called with a request that a person picks, and its onMove after they zoom or pan.
export const timeline = {};

const svg = byId("timeline"), scroller = byId("lanes"), tip = byId("tip");
let frame, painted, draggedFrom, dragged;

export function showTimeline(run, picked, [from, to]) {
  const whole = Math.max(run.fleet.length, 100), length = Math.round(clamp(to - from, 100, whole));
  const start = Math.round(clamp((from + to - length) / 2, 0, whole - length));
  Object.assign(timeline, { run, picked, zoom: [start, start + length] });
  redrawTimeline();
}

export function redrawTimeline() {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(() => {
    painted = new Painter(svg, timeline, scroller.scrollTop);
    scroller.lastElementChild.style.height = `${painted.overflow}px`;
  });
}

// timeOf returns the time that so many pixels stand for.
const timeOf = (pixels) => (pixels * (timeline.zoom[1] - timeline.zoom[0])) / Math.max(svg.clientWidth - GUTTER, 1);

// move zooms by a factor around a moment, and then pans by a time.
function move(factor, time = 0, centre = (timeline.zoom[0] + timeline.zoom[1]) / 2) {
  showTimeline(timeline.run, timeline.picked, timeline.zoom.map((edge) => centre + (edge - centre) * factor + time));
  timeline.onMove();
}

// pickNext goes through the requests in order of arrival, and keeps each in view.
function pickNext(direction) {
  const { run: { requests }, picked, zoom } = timeline, inView = touches(zoom);
  const request = picked && inView(picked) ? requests[requests.indexOf(picked) + direction] : (requests.find(inView) ?? picked);
  if (request && !inView(request)) move(1, request.start - zoom[0] - timeOf(100));
  if (request) timeline.onPick(request);
}

scroller.onscroll = redrawTimeline;
svg.onpointerdown = (event) => {
  svg.setPointerCapture(event.pointerId);
  [draggedFrom, dragged] = [event.offsetX, false];
};
svg.onpointermove = ({ pointerId, offsetX, offsetY, clientX, clientY }) => {
  const { request, step } = painted?.at(offsetX, offsetY) ?? {};
  tip.textContent = request ? `${request.id}\n${request.sentences[0]}` : step ? describe(step) : "";
  tip.style.translate = `min(${clientX + 12}px, 100vw - 100% - 20px) min(${clientY + 16}px, 100vh - 100%)`;
  svg.style.cursor = request ? "pointer" : "grab";
  if (!painted || !svg.hasPointerCapture(pointerId) || (!dragged && Math.abs(offsetX - draggedFrom) < 4)) return;
  move(1, timeOf(draggedFrom - offsetX));
  [draggedFrom, dragged] = [offsetX, true];
};
svg.onpointerup = (event) => {
  const request = painted?.at(event.offsetX, event.offsetY).request;
  if (request && !dragged) timeline.onPick(request);
};
svg.onwheel = (event) => {
  // Plain scrolling is left to the lanes and the page. Browsers report a pinch with ctrlKey.
  if (event.ctrlKey || event.metaKey) move(Math.exp(clamp(event.deltaY, -40, 40) / 100), 0, timeline.zoom[0] + timeOf(event.offsetX - GUTTER));
  else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) move(1, timeOf(event.deltaX));
  else return;
  event.preventDefault();
};

const KEYS = {
  "+": () => move(0.5), "=": () => move(0.5), "-": () => move(2),
  ArrowLeft: () => move(1, timeOf(-100)), ArrowRight: () => move(1, timeOf(100)),
  ArrowUp: () => pickNext(-1), ArrowDown: () => pickNext(1),
};
svg.onkeydown = (event) => {
  // With a modifier these keys are the browser's, such as Alt and ← for Back.
  if (!KEYS[event.key] || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  KEYS[event.key]();
};
