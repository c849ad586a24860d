// Paints one frame of the timeline. Times are in microseconds, and places in pixels.

import { firstIndex } from "./data.js";
import { colourOf, themeColour } from "./dom.js";
import { CLOCK_STEPS, clamp, clock, count, duration } from "./format.js";

const PARTS = ["frontend", "queue", "prefill", "decode", "shared", "preempted", "recompute"];

// The canvas, from the top. The lanes scroll under the rest.
const AXIS = { top: 0, height: 20 };
export const STEPS = { top: 24, height: 44 };
const PINS = { top: 78, height: 20 };
export const LANES_TOP = 132;
export const GUTTER = 62;
// A lane is always high enough to click, and to hold an id.
const LANE = { least: 15, most: 22 };
// A step may seem to start this much too early, since its times are rounded.
const STEP_GRAIN = 10;

export class Painter {
  // view holds run, picked, from, to and scrolled. Afterwards, rows says
  // where each request is, and overflow how far the lanes can scroll.
  constructor(canvas, view) {
    Object.assign(this, view, { pen: canvas.getContext("2d"), right: canvas.clientWidth, bottom: canvas.clientHeight, rows: [] });
    this.ink = Object.fromEntries(["ink", "quiet", "rule", "card", "alarm"].map((name) => [name, themeColour(name)]));
    this.colours = Object.fromEntries(PARTS.map((part) => [part, colourOf(part)]));
    this.width = Math.max(this.right - GUTTER, 1);
    this.scale = this.width / (this.to - this.from);
    const { steps } = this.run;
    this.firstStep = Math.max(firstIndex(steps.count, (i) => steps.start[i] > this.from) - 2, 0);
    this.endStep = firstIndex(steps.count, (i) => steps.start[i] > this.to);
    canvas.width = this.right * devicePixelRatio;
    canvas.height = this.bottom * devicePixelRatio;
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
    this.pen.textBaseline = "middle";
    this.paint();
  }

  paint() {
    const { pen, picked } = this;
    this.drawAxis();
    this.drawSteps();
    this.label("steps", 0, STEPS.top + STEPS.height / 2);
    [["picked", picked, this.ink.ink], ["culprit", picked?.culprit, this.ink.alarm]].forEach(([name, request, colour], i) => {
      const top = PINS.top + i * (PINS.height + 4);
      if (!request?.id) return;
      this.label(name, 0, top + PINS.height / 2, colour);
      this.drawRequest(request, request.start, request.end, top, PINS.height);
    });
    this.box(this.ink.rule, GUTTER, LANES_TOP - 5, this.width, 1);
    pen.save();
    pen.beginPath();
    pen.rect(0, LANES_TOP - 2, this.right, this.bottom);
    pen.clip();
    this.drawLanes();
    pen.restore();
    if (picked?.gap) this.drawGap(picked.gap.start, picked.gap.length);
  }

  x(time) {
    return GUTTER + (time - this.from) * this.scale;
  }

  // edges returns where a stretch of time lies, as far as it is in view.
  edges(start, end) {
    return [Math.max(this.x(start), GUTTER), Math.min(this.x(end), this.right)];
  }

  label(text, x, y, colour = this.ink.quiet) {
    this.pen.fillStyle = colour;
    this.pen.fillText(text, x, y);
  }

  box(colour, x, y, width, height) {
    this.pen.fillStyle = colour;
    this.pen.fillRect(x, y, width, height);
  }

  stretch(part, start, end, top, height) {
    const [left, right] = this.edges(start, end);
    if (right - left > 0.05) this.box(this.colours[part], left, top, right - left, height);
  }

  drawAxis() {
    const { origin } = this.run.fleet, step = CLOCK_STEPS.find((step) => step * this.scale >= 110) ?? this.to - this.from;
    const first = Math.ceil((origin + this.from) / step) * step - origin;
    for (let i = 0; i * 110 < this.width; i++) {
      const time = first + i * step, x = Math.round(this.x(time)), text = clock(origin + time, step);
      this.box(this.ink.rule, x, AXIS.top + 4, 1, this.bottom);
      if (x + 4 + this.pen.measureText(text).width < this.right) this.label(text, x + 4, AXIS.top + AXIS.height / 2 + 1);
    }
  }

  // drawSteps draws a bar as high as each step's batch. Where steps are too thin
  // for that, each pixel is split by the time in steps with and without prefill.
  drawSteps() {
    const { steps } = this.run, bottom = STEPS.top + STEPS.height;
    if (this.firstStep >= this.endStep) return this.label(steps.count ? "none here" : "none in the input", GUTTER + 6, bottom - STEPS.height / 2);
    let peak = 1;
    for (let i = this.firstStep; i < this.endStep; i++) peak = Math.max(peak, steps.batch[i]);
    const thin = this.endStep - this.firstStep > this.width / 2;
    const [decoding, prefilling] = [0, 1].map(() => new Float32Array(Math.ceil(this.right)));
    for (let i = this.firstStep; i < this.endStep; i++) {
      const [left, right] = this.edges(steps.start[i], steps.start[i] + steps.length[i]);
      const height = 4 + ((STEPS.height - 4) * steps.batch[i]) / peak, prefills = steps.prefill[i] > 0;
      if (right <= left) continue;
      if (steps.remarks[i]) this.box(steps.remarks[i] === "profiled" ? this.ink.ink : this.ink.alarm, left, bottom + 1, Math.max(right - left, 1), 3);
      if (thin) {
        const columns = prefills ? prefilling : decoding;
        for (let x = Math.floor(left); x < right; x++) columns[x] += height * (Math.min(right, x + 1) - Math.max(left, x));
        continue;
      }
      const width = right - left > 3 ? right - left - 1 : Math.max(right - left, 0.5), text = `${steps.number[i]} ${steps.remarks[i] ?? ""}`.trim();
      this.box(this.colours[prefills ? "prefill" : "decode"], left, bottom, width, -height);
      if (width > 7 * text.length + 8 && height > 13) this.label(text, left + 4, bottom - 7, prefills ? "#fff" : "#1a2230");
    }
    for (let x = GUTTER; thin && x < this.right; x++) {
      const prefill = Math.min(prefilling[x], STEPS.height);
      this.box(this.colours.prefill, x, bottom, 1, -prefill);
      this.box(this.colours.decode, x, bottom - prefill, 1, -Math.min(decoding[x], STEPS.height - prefill));
    }
  }

  // lanesOf groups the stretches that are in view by their lanes, leaving out empty lanes.
  lanesOf(stretches) {
    const inView = stretches.filter(({ start, end }) => start <= this.to && end >= this.from);
    return [...Map.groupBy(inView, ({ lane }) => lane)].sort(([a], [b]) => a - b).map(([, lane]) => lane);
  }

  drawLanes() {
    const [served, waiting] = this.run.layout.map((stretches) => this.lanesOf(stretches));
    const lanes = waiting.length ? [...served, [], ...waiting] : served, room = this.bottom - LANES_TOP - 2;
    const pitch = clamp(room / lanes.length, LANE.least, LANE.most), topOf = (i) => LANES_TOP + i * pitch - this.scrolled;
    this.overflow = Math.max(lanes.length * pitch - room, 0);
    const name = (text, from, rows) => {
      // A name stays in view while its lanes are, or while they lie further down.
      const y = Math.min(Math.max(topOf(from), LANES_TOP), Math.max(topOf(from + rows) - 28, topOf(from)), this.bottom - 30) + 8;
      this.label(topOf(from) > this.bottom ? `${text} ↓` : text, 0, y);
      if (this.overflow && rows > 1) this.label(`${count(rows)} rows`, 0, y + 14);
    };
    if (served.length) name(waiting.length ? "running" : "requests", 0, served.length);
    if (waiting.length) name("waiting", served.length + 1, waiting.length);
    lanes.forEach((lane, i) => {
      if (topOf(i) > LANES_TOP - pitch && topOf(i) < this.bottom) this.drawLane(lane, topOf(i), pitch - 2);
    });
  }

  drawLane(stretches, top, height) {
    const { pen, picked } = this;
    for (const { request, start, end } of stretches) {
      const outline = request === picked ? this.ink.ink : request === picked?.culprit && this.ink.alarm;
      this.drawRequest(request, start, end, top, height);
      if (!outline) continue;
      const [from, to] = this.edges(start, end);
      pen.strokeStyle = outline;
      pen.strokeRect(from - 1, top - 0.75, to - from + 2, height + 1.5);
    }
  }

  drawRequest(request, from, to, top, height) {
    const [left, right] = this.edges(from, to);
    if (right < left) return;
    this.rows.push({ request, left, right, top, height, scrolls: top !== PINS.top && top !== PINS.top + PINS.height + 4 });
    let start = request.start, resumed = false;
    for (const [part, length] of request.segments) {
      const begin = Math.max(start, from), end = Math.min(start + length, to);
      if (part === "decode" && right - left > 8 && begin < end) this.drawDecode(request, begin, end, top, height, resumed);
      else this.stretch(part, begin, end, top, height);
      start += length;
      resumed = part === "preempted";
    }
    if (!request.finished && !request.open && to === request.end && right < this.right) this.box(this.ink.ink, right - 2, top, 2, height);
    const text = this.fit(request.open ? `${request.id} (open)` : request.id, right - left - 12);
    if (!text) return;
    const width = this.pen.measureText(text).width + 6;
    // The id goes at the end, since what happens to a request mostly happens early.
    this.box(`${this.ink.card}d0`, right - width - 4, top + height / 2 - 5.5, width, 11);
    this.label(text, right - width - 1, top + height / 2 + 0.5, this.ink.ink);
  }

  // fit shortens an id to a width. Ids mostly begin alike, so it keeps the end.
  fit(id, width) {
    if (width < 10) return "";
    const whole = this.pen.measureText(id).width;
    if (whole <= width && id.length <= 24) return id;
    const kept = Math.min(Math.floor((id.length * width) / whole) - 2, 16);
    return kept >= 4 ? `…${id.slice(-kept)}` : "";
  }

  // drawDecode shows the steps that prefilled for another, once steps are wide enough to see.
  drawDecode(request, start, end, top, height, resumed) {
    const { steps } = this.run;
    let drawn = start;
    if (this.endStep - this.firstStep < 3 * this.width) {
      const from = Math.max(firstIndex(steps.count, (i) => steps.start[i] > start - STEP_GRAIN), this.firstStep);
      for (let i = from; i < this.endStep && steps.start[i] < end; i++) {
        if (!steps.prefill[i]) continue;
        const begin = Math.max(steps.start[i], drawn);
        this.stretch("decode", drawn, begin, top, height);
        drawn = Math.max(Math.min(steps.start[i] + steps.length[i], end), begin);
        // Past its first token, a request prefills only to recompute, as it does on resuming.
        const recomputes = steps.heaviest[i] === request.index || (resumed && steps.start[i] <= start);
        this.stretch(recomputes ? "recompute" : "shared", begin, drawn, top, height);
      }
    }
    this.stretch("decode", drawn, end, top, height);
  }

  drawGap(start, length) {
    const { pen } = this, [left, right] = this.edges(start, start + length);
    if (right < left) return;
    pen.strokeStyle = this.ink.ink;
    pen.lineWidth = 1;
    pen.setLineDash([3, 3]);
    pen.strokeRect(left, STEPS.top - 2, right - left, this.bottom);
    const text = `${duration(length)} gap`, width = pen.measureText(text).width + 10;
    const x = clamp(right - left > width + 4 ? left + 2 : right + 3, GUTTER, this.right - width);
    this.box(this.ink.ink, x, PINS.top + 2, width, PINS.height - 4);
    this.label(text, x + 5, PINS.top + PINS.height / 2 + 0.5, this.ink.card);
  }
}
