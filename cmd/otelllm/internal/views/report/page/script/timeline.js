// The timeline's view of a run, and what the pointer and the keys do to it.

import { firstIndex, layOut } from "./data.js";
import { byId } from "./dom.js";
import { clamp, count, countOf, duration } from "./format.js";
import { GUTTER, LANES_TOP, Painter, STEPS } from "./painter.js";

export class Timeline {
  // onPick is called with a request that a person picks, and onMove after they zoom or pan.
  constructor(onPick, onMove) {
    Object.assign(this, { onPick, onMove, canvas: byId("timeline"), lanes: byId("lanes"), tip: byId("tip") });
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
    this.lanes.onscroll = () => this.redraw();
    this.listenToPointer();
    this.listenToKeys();
  }

  // show draws a run, with one request picked.
  show(run, picked, zoom) {
    run.layout ??= layOut(run);
    Object.assign(this, { run, picked });
    this.zoomTo(...zoom);
  }

  get zoom() { return [this.from, this.to]; }
  get width() { return Math.max(this.canvas.clientWidth - GUTTER, 1); }
  get scale() { return this.width / (this.to - this.from); }
  timeAt(x) { return this.from + (x - GUTTER) / this.scale; }

  zoomTo(from, to) {
    const length = Math.round(clamp(to - from, 100, Math.max(this.run.fleet.length, 100)));
    this.from = Math.round(clamp((from + to - length) / 2, 0, Math.max(this.run.fleet.length - length, 0)));
    this.to = this.from + length;
    this.redraw();
  }

  zoomedBy(factor, around = (this.from + this.to) / 2) {
    return this.zoom.map((time) => around + (time - around) * factor);
  }

  move(zoom) {
    this.zoomTo(...zoom);
    this.onMove();
  }

  panBy(pixels) {
    this.move(this.zoom.map((time) => time + pixels / this.scale));
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      const { run, picked, from, to, lanes } = this;
      if (!run) return;
      this.painted = new Painter(this.canvas, { run, picked, from, to, scrolled: lanes.scrollTop });
      lanes.lastElementChild.style.height = `${this.painted.overflow}px`;
    });
  }

  listenToPointer() {
    const { canvas } = this;
    let drag = null;
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      drag = { x: event.offsetX, moved: false };
    };
    canvas.onpointermove = (event) => {
      if (!drag) return this.hover(event.offsetX, event.offsetY);
      this.tip.hidden = true;
      if (!drag.moved && Math.abs(event.offsetX - drag.x) < 4) return;
      this.panBy(drag.x - event.offsetX);
      drag = { x: event.offsetX, moved: true };
    };
    canvas.onpointerup = (event) => {
      const request = drag && !drag.moved && this.requestAt(event.offsetX, event.offsetY);
      drag = null;
      if (request) this.onPick(request);
    };
    canvas.onpointercancel = () => { drag = null; };
    canvas.onpointerleave = () => { this.tip.hidden = true; };
    canvas.onwheel = (event) => {
      // Plain scrolling is left to the lanes and the page. Browsers report a pinch with ctrlKey.
      if (event.ctrlKey || event.metaKey) this.move(this.zoomedBy(Math.exp(clamp(event.deltaY, -40, 40) / 100), this.timeAt(event.offsetX)));
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.panBy(event.deltaX);
      else return;
      event.preventDefault();
    };
  }

  listenToKeys() {
    const keys = {
      "+": () => this.move(this.zoomedBy(0.5)), "=": () => this.move(this.zoomedBy(0.5)), "-": () => this.move(this.zoomedBy(2)),
      ArrowLeft: () => this.panBy(-100), ArrowRight: () => this.panBy(100), ArrowUp: () => this.pickNext(-1), ArrowDown: () => this.pickNext(1),
    };
    this.canvas.onkeydown = (event) => {
      // With a modifier these keys are the browser's, such as Alt and ← for Back.
      if (!keys[event.key] || event.altKey || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      keys[event.key]();
    };
  }

  // pickNext goes through the requests in order of arrival, and keeps each in view.
  pickNext(direction) {
    const { requests } = this.run, inView = ({ start, end }) => start <= this.to && end >= this.from;
    const request = this.picked && inView(this.picked) ? requests[this.picked.index - requests[0].index + direction] : (requests.find(inView) ?? this.picked);
    if (!request) return;
    if (!inView(request)) this.panBy((request.start - this.from) * this.scale - this.width / 4);
    this.onPick(request);
  }

  // requestAt allows some slack, for requests that are thinner than a finger.
  requestAt(x, y) {
    const away = ({ left, right }) => Math.max(left - x, x - right, 0);
    const near = (this.painted?.rows ?? []).filter((row) =>
      row.scrolls === y >= LANES_TOP - 2 && y >= row.top - 1 && y <= row.top + row.height + 1 && away(row) <= 4);
    return near.sort((a, b) => away(a) - away(b))[0]?.request;
  }

  hover(x, y) {
    const request = this.requestAt(x, y);
    const onSteps = y >= STEPS.top && y <= STEPS.top + STEPS.height;
    const text = request ? `${request.id}\n${request.sentences[0]}` : onSteps ? this.describeStep(this.timeAt(x)) : "";
    this.canvas.style.cursor = request ? "pointer" : "grab";
    Object.assign(this.tip, { hidden: !text, textContent: text });
    this.tip.style.left = `${clamp(x + 12, 0, this.canvas.clientWidth - this.tip.offsetWidth)}px`;
    this.tip.style.top = `${y + 16}px`;
  }

  describeStep(time) {
    const { steps, fleet: { requests } } = this.run;
    const i = firstIndex(steps.count, (i) => steps.start[i] > time) - 1;
    if (i < 0 || time > steps.start[i] + steps.length[i] + 1 / this.scale) return "";
    const heaviest = requests[steps.heaviest[i]], remark = steps.remarks[i] ? ` (${steps.remarks[i]})` : "";
    return [
      `Step ${steps.number[i]}${remark}: ${duration(steps.length[i])}, batch of ${count(steps.batch[i])}`,
      steps.prefill[i] > 0 && `Prefilled ${countOf(steps.prefill[i], "token")}${heaviest ? `, most for ${heaviest.id}` : ""}`,
      `${count(steps.waiting[i])} waiting${steps.kv[i] < 0 ? "" : `, KV cache ${steps.kv[i]}% full`}`,
    ].filter(Boolean).join("\n");
  }
}
