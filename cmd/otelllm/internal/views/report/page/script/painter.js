// Draws one frame of the timeline, as SVG. Times are in microseconds, and places in pixels.

import { lengthOf, touches } from "./data.js";
import { CLOCK_STEPS, clamp, clock, count, countOf, duration } from "./format.js";

const STEPS_BOTTOM = 68, STEPS_HEIGHT = 44, PINS_TOP = 78, LANES_TOP = 132;
export const GUTTER = 62;
// A lane is high enough to click, and to hold an id.
const LANE = 15, LETTER = 7;
// Each of these classes has one path for all its boxes, which is far quicker than an element for each.
const LAYERS = ["rule", "frontend", "queue", "prefill", "decode", "decoding", "preempted", "recompute", "failed", "remark", "outline picked", "outline culprit", "outline gap"];
// A step's times are rounded to this.
const STEP_GRAIN = 10;

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// lanesOf gives each stretch a lane that is free for its time.
function lanesOf(stretches) {
  const edges = stretches.filter(lengthOf).flatMap((stretch) => [[stretch.start, 1, stretch], [stretch.end, 0, stretch]]), lanes = [], free = [];
  for (const [, begins, stretch] of edges.sort((a, b) => a[0] - b[0] || a[1] - b[1])) {
    stretch.lane ??= free.pop() ?? lanes.push([]) - 1;
    if (begins) lanes[stretch.lane].push(stretch);
    else free.push(stretch.lane);
  }
  return lanes;
}

// layOut puts waits in lanes of their own, so that a long queue does not hide the requests that are running.
function layOut({ requests }) {
  const servedAt = ({ end, segments }) => segments.find(({ part }) => part !== "frontend" && part !== "queue")?.start ?? end;
  return {
    running: lanesOf(requests.map((request) => ({ request, start: servedAt(request), end: request.end }))),
    waiting: lanesOf(requests.map((request) => ({ request, start: request.start, end: servedAt(request) }))),
  };
}

// fit shortens an id to so many letters. Ids mostly begin alike, so it keeps the end.
function fit(id, letters) {
  if (id.length <= Math.min(letters, 24)) return id;
  return letters >= 5 ? `…${id.slice(-Math.min(Math.floor(letters) - 1, 16))}` : "";
}

export const describe = (step) => [
  `Step ${step.number}${step.remark && ` (${step.remark})`}: ${duration(lengthOf(step))}, batch of ${count(step.batch)}`,
  step.prefill > 0 && `Prefilled ${countOf(step.prefill, "token")}${step.heaviest ? `, most for ${step.heaviest.id}` : ""}`,
  `${count(step.waiting)} waiting${step.kv === null ? "" : `, KV cache ${step.kv}% full`}`,
].filter(Boolean).join("\n");

// A Painter fills an svg element. Afterwards, overflow is how far the lanes can scroll.
export class Painter {
  constructor(svg, { run, picked, zoom }, scrolled) {
    const right = svg.clientWidth, paths = Object.fromEntries([...LAYERS, "shared"].map((layer) => [layer, ""]));
    Object.assign(this, { run, picked, zoom, right, bottom: svg.clientHeight, inView: touches(zoom), paths, labels: [], targets: [] });
    this.scale = Math.max(right - GUTTER, 1) / (zoom[1] - zoom[0]);
    this.drawAxis();
    this.drawSteps(run.steps.filter(this.inView));
    this.drawPin("picked", picked, PINS_TOP);
    this.drawPin("culprit", picked?.culprit, PINS_TOP + 24);
    this.drawLanes(Math.ceil(scrolled / LANE));
    if (picked?.gap && this.inView(picked.gap)) this.drawGap(picked.gap);
    // Each request's decoding is filled with a pattern of the steps that prefilled for others.
    const path = (layer) => shape("path", { class: layer, d: paths[layer] }), size = { width: right, height: LANE };
    const pattern = shape("pattern", { id: "decoding", patternUnits: "userSpaceOnUse", ...size }, shape("rect", { class: "decode", ...size }), path("shared"));
    svg.replaceChildren(pattern, ...LAYERS.map(path), ...this.labels);
  }

  // at returns the request or the step at a place. It allows for those that are thinner than a finger.
  at(x, y) {
    const away = ({ left, right }) => Math.max(left - x, x - right, 0);
    return this.targets.filter((target) => y >= target.top && y <= target.bottom && away(target) <= 4).sort((a, b) => away(a) - away(b))[0] ?? {};
  }

  // edges returns where a stretch of time lies, as far as it is in view.
  edges({ start, end }) {
    return [start, end].map((time) => GUTTER + (clamp(time, ...this.zoom) - this.zoom[0]) * this.scale);
  }

  box(layer, [left, right], top, height) {
    this.paths[layer] += `M${left.toFixed(1)} ${top}H${right.toFixed(1)}v${height}H${left.toFixed(1)}z`;
  }

  label(text, x, y, className = "") {
    this.labels.push(shape("text", { class: className, x, y }, text));
  }

  // thin groups the stretches that begin in one pixel, which bounds a frame's work. It gives each group's last, its edges, and all of it.
  thin(stretches) {
    return [...Map.groupBy(stretches, ({ start }) => Math.floor((start - this.zoom[0]) * this.scale)).values()].map((group) => {
      const [left, right] = this.edges(group.at(-1)).map(Math.floor);
      return [group.at(-1), left, Math.max(right, left + 1), group];
    });
  }

  drawAxis() {
    const [from, to] = this.zoom, { origin } = this.run.fleet, step = CLOCK_STEPS.find((step) => step * this.scale >= 110) ?? to - from;
    for (let time = Math.ceil((origin + from) / step) * step - origin; time < to; time += step) {
      const x = GUTTER + Math.round((time - from) * this.scale);
      this.box("rule", [x, x + 1], 4, this.bottom);
      if (x + 90 < this.right) this.label(clock(origin + time, step), x + 4, 11);
    }
  }

  drawSteps(steps) {
    const peak = steps.reduce((most, { batch }) => Math.max(most, batch), 1);
    this.label(steps.length ? "steps" : "no steps here", 0, STEPS_BOTTOM - STEPS_HEIGHT / 2);
    for (const [step, left, right, group] of this.thin(steps)) {
      // Steps that share a pixel share its height, by their time with and without prefill.
      const mean = (of) => group.reduce((sum, one) => sum + of(one) * (lengthOf(one) + 1), 0) / group.reduce((sum, one) => sum + lengthOf(one) + 1, 0);
      const height = 4 + ((STEPS_HEIGHT - 4) * mean(({ batch }) => batch)) / peak, prefilled = height * mean(({ prefill }) => Math.sign(prefill));
      const text = `${step.number} ${step.remark}`.trim(), edges = [left, right - left > 3 ? right - 1 : right];
      this.box("prefill", edges, STEPS_BOTTOM, -prefilled);
      this.box("decode", edges, STEPS_BOTTOM - prefilled, prefilled - height);
      this.targets.push({ step, left, right, top: STEPS_BOTTOM - STEPS_HEIGHT, bottom: STEPS_BOTTOM });
      if (group.some(({ remark }) => remark)) this.box("remark", [left, right], STEPS_BOTTOM + 1, 3);
      if (right - left > LETTER * text.length + 8) this.label(text, left + 4, STEPS_BOTTOM - 7, "id");
    }
    this.prefills = steps.length < 3 * this.right ? steps.filter(({ prefill }) => prefill) : [];
    for (const step of this.prefills) this.box("shared", this.edges(step), 0, LANE);
  }

  drawPin(name, request, top) {
    if (!request?.id) return;
    this.label(name, 0, top + 10, name);
    if (this.inView(request)) this.drawRequest(this.thin([{ request, start: request.start, end: request.end }])[0], top, 20);
  }

  drawLanes(scrolledPast) {
    this.run.layout ??= layOut(this.run);
    let top = LANES_TOP - scrolledPast * LANE;
    for (const [name, all] of Object.entries(this.run.layout)) {
      const lanes = all.map((lane) => lane.filter(this.inView)).filter((lane) => lane.length), end = top + LANE * lanes.length;
      // A name stays in view while its lanes are, or while they lie further down.
      if (lanes.length && end > LANES_TOP) {
        const y = clamp(top, LANES_TOP, this.bottom - 30) + 7;
        this.label(top > this.bottom ? `${name} ↓` : name, 0, y);
        if (end > y + LANE) this.label(countOf(lanes.length, "row"), 0, y + 13);
      }
      for (const lane of lanes) {
        if (top >= LANES_TOP && top < this.bottom) for (const placed of this.thin(lane)) this.drawRequest(placed, top, LANE - 2);
        top += LANE;
      }
      top += LANE;
    }
    this.overflow = Math.max(top + (scrolledPast - 1) * LANE - this.bottom, 0);
  }

  drawRequest([{ request, start, end }, left, right], top, height) {
    this.targets.push({ request, left, right, top, bottom: top + height + 2 });
    // Once it has been preempted, a request prefills only to recompute, as it does on resuming.
    const recomputes = request.segments.filter(({ part }) => part === "preempted").flatMap((wait) =>
      this.prefills.filter((step) => Math.abs(step.start - wait.end) <= STEP_GRAIN || (step.heaviest === request && step.start > wait.start)));
    const parts = [...request.segments, ...recomputes].filter((one) => one.start < end && one.end > start);
    // A bar that is too thin for its parts gets the colour of the longest.
    const thin = right - left < 3, shown = thin ? parts.sort((a, b) => lengthOf(b) - lengthOf(a)).slice(0, 1) : parts;
    for (const one of shown) this.box(one.part === "decode" ? "decoding" : (one.part ?? "recompute"), thin ? [left, right] : this.edges(one), top, height);
    if (request.failed && end === request.end && end < this.zoom[1]) this.box("failed", [right - 2, right], top, height);
    if (request === this.picked || request === this.picked?.culprit) this.box(request === this.picked ? "outline picked" : "outline culprit", [left, right], top, height);
    // The id goes at the end, since what happens to a request mostly happens early.
    const id = fit(request.open ? `${request.id} (open)` : request.id, (right - left - 10) / LETTER);
    if (id) this.label(id, right - 4, top + height / 2, "id end");
  }

  drawGap(gap) {
    const edges = this.edges(gap), text = `${duration(lengthOf(gap))} gap`, width = LETTER * text.length + 6, x = Math.min(edges[1] + 3, this.right - width);
    this.box("outline gap", edges, STEPS_BOTTOM - STEPS_HEIGHT - 2, this.bottom);
    // The badge covers any id below it.
    this.labels.push(shape("rect", { class: "badge", x, y: PINS_TOP + 2, width, height: 16 }));
    this.label(text, x + 5, PINS_TOP + 10, "inverse");
  }
}
