// The timeline's view of a run, and what the pointer and the keys do to it.

import { touches } from "./data.js";
import { byId } from "./dom.js";
import { clamp } from "./format.js";
import { describe, GUTTER, Painter } from "./painter.js";

export class Timeline {
  // onPick is called with a request that a person picks, and onMove after they zoom or pan.
  constructor(onPick, onMove) {
    Object.assign(this, { onPick, onMove, svg: byId("timeline"), lanes: byId("lanes"), tip: byId("tip") });
    this.lanes.onscroll = () => this.redraw();
    this.listenToPointer();
    this.listenToKeys();
  }

  // show draws some of a run, with one request picked.
  show(run, picked, [from, to]) {
    const whole = Math.max(run.fleet.length, 100), length = Math.round(clamp(to - from, 100, whole));
    const start = Math.round(clamp((from + to - length) / 2, 0, whole - length));
    Object.assign(this, { run, picked, zoom: [start, start + length] });
    this.redraw();
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.painted = new Painter(this.svg, this, this.lanes.scrollTop);
      this.lanes.lastElementChild.style.height = `${this.painted.overflow}px`;
    });
  }

  // timeOf returns the time that so many pixels stand for.
  timeOf(pixels) {
    return (pixels * (this.zoom[1] - this.zoom[0])) / Math.max(this.svg.clientWidth - GUTTER, 1);
  }

  // move zooms by a factor around a moment, and then pans by a time.
  move(factor, time = 0, around = (this.zoom[0] + this.zoom[1]) / 2) {
    this.show(this.run, this.picked, this.zoom.map((edge) => around + (edge - around) * factor + time));
    this.onMove();
  }

  listenToPointer() {
    const { svg, tip } = this;
    let from, dragged;
    svg.onpointerdown = (event) => {
      svg.setPointerCapture(event.pointerId);
      [from, dragged] = [event.offsetX, false];
    };
    svg.onpointermove = ({ pointerId, offsetX, offsetY, clientX, clientY }) => {
      const { request, step } = this.painted?.at(offsetX, offsetY) ?? {};
      tip.textContent = request ? `${request.id}\n${request.sentences[0]}` : step ? describe(step) : "";
      tip.style.translate = `min(${clientX + 12}px, 100vw - 100% - 20px) min(${clientY + 16}px, 100vh - 100%)`;
      svg.style.cursor = request ? "pointer" : "grab";
      if (!svg.hasPointerCapture(pointerId) || (!dragged && Math.abs(offsetX - from) < 4)) return;
      this.move(1, this.timeOf(from - offsetX));
      [from, dragged] = [offsetX, true];
    };
    svg.onpointerup = (event) => {
      const { request } = this.painted.at(event.offsetX, event.offsetY);
      if (request && !dragged) this.onPick(request);
    };
    svg.onwheel = (event) => {
      // Plain scrolling is left to the lanes and the page. Browsers report a pinch with ctrlKey.
      if (event.ctrlKey || event.metaKey) this.move(Math.exp(clamp(event.deltaY, -40, 40) / 100), 0, this.zoom[0] + this.timeOf(event.offsetX - GUTTER));
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.move(1, this.timeOf(event.deltaX));
      else return;
      event.preventDefault();
    };
  }

  listenToKeys() {
    const keys = {
      "+": () => this.move(0.5), "=": () => this.move(0.5), "-": () => this.move(2),
      ArrowLeft: () => this.move(1, this.timeOf(-100)), ArrowRight: () => this.move(1, this.timeOf(100)),
      ArrowUp: () => this.pickNext(-1), ArrowDown: () => this.pickNext(1),
    };
    this.svg.onkeydown = (event) => {
      // With a modifier these keys are the browser's, such as Alt and ← for Back.
      if (!keys[event.key] || event.altKey || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      keys[event.key]();
    };
  }

  // pickNext goes through the requests in order of arrival, and keeps each in view.
  pickNext(direction) {
    const { requests } = this.run, inView = touches(this.zoom);
    const request = this.picked && inView(this.picked) ? requests[requests.indexOf(this.picked) + direction] : (requests.find(inView) ?? this.picked);
    if (request && !inView(request)) this.move(1, request.start - this.zoom[0] - this.timeOf(100));
    if (request) this.onPick(request);
  }
}
