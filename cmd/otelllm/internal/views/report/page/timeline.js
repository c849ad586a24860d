// The zoomable timeline of a run's steps and requests. Times are microseconds.

const swatches = [...document.querySelectorAll("[data-part]")];
const partNames = swatches.map((swatch) => swatch.dataset.part);
const [PREFILL, DECODE, SHARED, PREEMPTED, RECOMPUTE] =
  ["prefill", "decode", "decode_shared", "preempted", "recompute"].map((name) => partNames.indexOf(name));

// The canvas, from the top, in pixels.
const MAP = { top: 0, height: 22 };
const AXIS = { top: 26, height: 20 };
const STEPS = { top: 50, height: 44 };
const PINS = { top: 104, height: 20 };
const LANES_TOP = 158;
const GUTTER = 62;
const MAX_LANE = 22;
// More requests than this in view are too many to draw one by one.
const CROWD = 1500;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const count = (n) => n.toLocaleString("en-US");
const countOf = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

// mainPart is the part of a request's longest segment.
const mainPart = ({ segments }) => segments.reduce((a, b) => (b[1] > a[1] ? b : a), [0, 0])[0];

function duration(time) {
  const [unit, name] = time < 999.5 ? [1, "µs"] : time < 999500 ? [1e3, "ms"] : time < 6e8 ? [1e6, "s"] : [6e7, "min"];
  return `${Number((time / unit).toPrecision(3))} ${name}`;
}

// firstIndex finds where a test turns true, in a list of that length.
function firstIndex(length, test) {
  let low = 0;
  for (let high = length; low < high; ) {
    const middle = (low + high) >> 1;
    if (test(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

class Timeline {
  constructor(canvas, tip, onPick) {
    Object.assign(this, { canvas, tip, pen: canvas.getContext("2d") });
    new ResizeObserver(() => this.redraw()).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw());
    this.listen(onPick);
  }

  // show draws a run, with one request picked and those that shared its steps.
  show(run, picked, companions) {
    Object.assign(this, { run, picked, companions });
    this.redraw();
  }

  zoomTo(from, to) {
    const length = clamp(to - from, 100, Math.max(this.run.length, 100));
    this.from = clamp((from + to - length) / 2, 0, Math.max(this.run.length - length, 0));
    this.to = this.from + length;
    this.redraw();
  }

  zoomBy(factor, around = (this.from + this.to) / 2) {
    this.zoomTo(around - (around - this.from) * factor, around + (this.to - around) * factor);
  }

  panBy(pixels) {
    const shift = pixels / this.scale;
    this.zoomTo(this.from + shift, this.to + shift);
  }

  get width() { return Math.max(this.canvas.clientWidth - GUTTER, 1); }
  get scale() { return this.width / (this.to - this.from); }
  timeAt(x) { return this.from + (x - GUTTER) / this.scale; }

  listen(onPick) {
    const { canvas } = this;
    let drag = null;
    const steer = (event) => {
      const middle = ((event.offsetX - GUTTER) / this.width) * this.run.length;
      const half = (this.to - this.from) / 2;
      this.zoomTo(middle - half, middle + half);
    };
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      drag = { x: event.offsetX, moved: false, onMap: event.offsetY < AXIS.top };
      if (drag.onMap) steer(event);
    };
    canvas.onpointermove = (event) => {
      if (!drag) return this.hover(event.offsetX, event.offsetY);
      this.tip.hidden = true;
      if (drag.onMap) return steer(event);
      if (!drag.moved && Math.abs(event.offsetX - drag.x) < 4) return;
      this.panBy(drag.x - event.offsetX);
      drag = { x: event.offsetX, moved: true };
    };
    canvas.onpointerup = (event) => {
      const request = drag && !drag.moved && this.requestAt(event.offsetX, event.offsetY);
      drag = null;
      if (request) onPick(request);
    };
    canvas.onpointercancel = () => (drag = null);
    canvas.onpointerleave = () => (this.tip.hidden = true);
    canvas.onwheel = (event) => {
      // Plain scrolling is left to the page. Browsers report a pinch with ctrlKey.
      if (event.ctrlKey || event.metaKey) this.zoomBy(Math.exp(clamp(event.deltaY, -40, 40) / 100), this.timeAt(event.offsetX));
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.panBy(event.deltaX);
      else return;
      event.preventDefault();
    };
    const keys = {
      "+": () => this.zoomBy(0.5), "=": () => this.zoomBy(0.5), "-": () => this.zoomBy(2),
      ArrowLeft: () => this.panBy(-100), ArrowRight: () => this.panBy(100),
    };
    canvas.onkeydown = (event) => keys[event.key]?.();
  }

  requestAt(x, y) {
    const time = this.timeAt(x), slack = 3 / this.scale;
    const row = this.rows?.findLast(({ request, top, height }) =>
      y >= top - 1 && y <= top + height + 1 && time >= request.start - slack && time <= request.end + slack);
    return row?.request;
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
    const { steps, requests } = this.run;
    const i = firstIndex(steps.count, (i) => steps.start[i] > time) - 1;
    if (i < 0 || time > steps.start[i] + steps.length[i] + 1 / this.scale) return "";
    const heaviest = requests[steps.heaviest[i]];
    return [
      `Step ${steps.number[i]}: ${duration(steps.length[i])}, batch of ${count(steps.batch[i])}`,
      steps.prefill[i] > 0 && `Prefilled ${countOf(steps.prefill[i], "token")}${heaviest ? `, most for ${heaviest.id}` : ""}`,
      `${count(steps.waiting[i])} waiting${steps.kv[i] < 0 ? "" : `, KV cache ${steps.kv[i]}% full`}`,
    ].filter(Boolean).join("\n");
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      if (this.run) this.draw();
    });
  }

  draw() {
    const { canvas, pen, run, picked } = this;
    const style = getComputedStyle(canvas);
    const theme = (name) => style.getPropertyValue(`--${name}`);
    this.ink = Object.fromEntries(["ink", "quiet", "rule", "wash", "card", "alarm", "link"].map((name) => [name, theme(name)]));
    this.colours = swatches.map((swatch) => getComputedStyle(swatch).getPropertyValue("--colour"));
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${style.fontFamily}`;
    pen.textBaseline = "middle";
    const { from, to, scale } = this;
    this.x = (time) => GUTTER + (time - from) * scale;
    this.right = canvas.clientWidth;
    this.firstStep = Math.max(firstIndex(run.steps.count, (i) => run.steps.start[i] > from) - 2, 0);
    this.endStep = firstIndex(run.steps.count, (i) => run.steps.start[i] > to);

    const culprit = run.requests[picked?.culprit];
    this.rows = [];
    this.drawMap();
    this.drawAxis();
    this.drawSteps();
    this.drawLanes(culprit);
    [picked, culprit].forEach((request, i) => request && this.drawRequest(request, PINS.top + i * (PINS.height + 4), PINS.height, true));
    if (picked?.gap) this.drawGap(picked.start + picked.gap[0], picked.gap[1]);

    pen.clearRect(0, 0, GUTTER - 2, AXIS.top);
    pen.clearRect(0, STEPS.top - 4, GUTTER, canvas.clientHeight);
    this.label("whole run", 0, MAP.top + MAP.height / 2);
    this.label("steps", 0, STEPS.top + STEPS.height / 2);
    if (picked) this.label("picked", 0, PINS.top + PINS.height / 2, this.ink.ink);
    if (culprit) this.label("culprit", 0, PINS.top + 1.5 * PINS.height + 4, this.ink.alarm);
    this.label("requests", 0, LANES_TOP + 8);
  }

  label(text, x, y, colour = this.ink.quiet) {
    this.pen.fillStyle = colour;
    this.pen.fillText(text, x, y);
  }

  box(colour, x, y, width, height) {
    this.pen.fillStyle = colour;
    this.pen.fillRect(x, y, width, height);
  }

  // stretch fills the time from start to end, as far as it is in view.
  stretch(colour, start, end, top, height) {
    const left = Math.max(this.x(start), GUTTER), right = Math.min(this.x(end), this.right);
    if (right - left > 0.05) this.box(colour, left, top, right - left, height);
  }

  // drawMap shows the open requests over the whole run, and the part in view.
  drawMap() {
    const { run, width } = this;
    this.box(this.ink.wash, GUTTER, MAP.top, width, MAP.height);
    const peak = Math.max(...run.load, 1), column = width / run.load.length;
    this.pen.beginPath();
    run.load.forEach((open, i) => this.pen.rect(GUTTER + i * column, MAP.top + MAP.height, column, (-(MAP.height - 2) * open) / peak));
    this.pen.fillStyle = `${this.ink.quiet}55`;
    this.pen.fill();
    const perTime = width / Math.max(run.length, this.to);
    this.pen.strokeStyle = this.ink.link;
    this.pen.lineWidth = 1.5;
    this.pen.strokeRect(GUTTER + this.from * perTime, MAP.top + 1, Math.max((this.to - this.from) * perTime - 1, 2), MAP.height - 2);
  }

  drawAxis() {
    const least = 100 / this.scale, unit = 10 ** Math.floor(Math.log10(least));
    const step = unit * [1, 2, 5, 10].find((multiple) => multiple * unit >= least);
    const digits = clamp(6 - Math.floor(Math.log10(step)), 0, 6);
    for (let time = Math.ceil(this.from / step) * step; time <= this.to; time += step) {
      const x = Math.round(this.x(time)), text = `${(time / 1e6).toLocaleString("en-US", { minimumFractionDigits: digits })} s`;
      this.box(this.ink.rule, x, AXIS.top + 4, 1, this.canvas.clientHeight);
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
    const heightOf = (i) => 4 + ((STEPS.height - 4) * steps.batch[i]) / peak;
    const thin = this.endStep - this.firstStep > this.width / 2;
    const [decoding, prefilling] = [0, 1].map(() => new Float32Array(Math.ceil(this.right)));
    for (let i = this.firstStep; i < this.endStep; i++) {
      const left = Math.max(this.x(steps.start[i]), GUTTER), right = Math.min(this.x(steps.start[i] + steps.length[i]), this.right);
      if (thin) {
        const columns = steps.prefill[i] > 0 ? prefilling : decoding;
        for (let x = Math.floor(left); x < right; x++) columns[x] += heightOf(i) * (Math.min(right, x + 1) - Math.max(left, x));
      } else if (right > left) {
        const width = right - left > 3 ? right - left - 1 : Math.max(right - left, 0.5);
        this.box(this.colours[steps.prefill[i] > 0 ? PREFILL : DECODE], left, bottom, width, -heightOf(i));
        const text = `${steps.number[i]}`;
        if (width > 8 * text.length + 8 && heightOf(i) > 13) this.label(text, left + 4, bottom - 7, steps.prefill[i] > 0 ? "#fff" : "#1a2230");
      }
    }
    for (let x = GUTTER; thin && x < this.right; x++) {
      const prefill = Math.min(prefilling[x], STEPS.height);
      this.box(this.colours[PREFILL], x, bottom, 1, -prefill);
      this.box(this.colours[DECODE], x, bottom - prefill, 1, -Math.min(decoding[x], STEPS.height - prefill));
    }
  }

  drawLanes(culprit) {
    const { pen, picked } = this;
    const inView = this.run.requests.filter((request) => request.start <= this.to && request.end >= this.from);
    const lanes = inView.reduce((most, request) => Math.max(most, request.lane + 1), 1);
    const pitch = Math.min((this.canvas.clientHeight - LANES_TOP - 2) / lanes, MAX_LANE);
    const height = pitch >= 8 ? pitch - 2 : pitch >= 3 ? pitch - 1 : pitch;
    this.box(this.ink.rule, GUTTER, LANES_TOP - 5, this.width, 1);
    // Fading the others helps only while the picked request can be seen.
    const fade = picked?.steps.length && picked.start <= this.to && picked.end >= this.from && (picked.end - picked.start) * this.scale > 30;
    const crowded = inView.length > CROWD;
    if (crowded) this.drawCrowd(inView, pitch, height);
    for (const request of crowded ? [] : inView) {
      pen.globalAlpha = fade && request !== picked && !this.companions.has(request) ? 0.3 : 1;
      this.drawRequest(request, LANES_TOP + request.lane * pitch, height, height >= 12);
    }
    pen.globalAlpha = 1;
    for (const [request, colour] of [[culprit, this.ink.alarm], [picked, this.ink.ink]]) {
      if (!inView.includes(request)) continue;
      const left = Math.max(this.x(request.start), 0), right = Math.min(this.x(request.end), this.right + 4);
      pen.strokeStyle = colour;
      pen.strokeRect(left - 1, LANES_TOP + request.lane * pitch - 0.75, right - left + 2, height + 1.5);
    }
  }

  // drawCrowd gives each pixel of a row the part at its middle, and draws runs of
  // like pixels, so that the cost of painting depends on the canvas alone.
  drawCrowd(requests, pitch, height) {
    const columns = Math.ceil(this.right), rowPitch = Math.max(pitch, 1), rows = [];
    const column = (time) => clamp(Math.round(this.x(time)), GUTTER, columns);
    for (const request of requests) {
      const row = (rows[Math.floor((request.lane * pitch) / rowPitch + 1e-6)] ??= new Int8Array(columns + 1).fill(-1));
      let start = request.start;
      // A request that falls between two middles still leaves a mark.
      if (row[column(start)] < 0) row[column(start)] = mainPart(request);
      for (const [part, length] of request.segments) row.fill(part, column(start), column((start += length)));
      this.rows.push({ request, top: LANES_TOP + request.lane * pitch, height });
    }
    rows.forEach((row, i) => {
      for (let x = GUTTER + 1, from = GUTTER; x <= columns; x++) {
        if (row[x] === row[from] && x < columns) continue;
        if (row[from] >= 0) this.box(this.colours[row[from]], from, LANES_TOP + i * rowPitch, x - from, Math.max(height, 1));
        from = x;
      }
    });
  }

  drawRequest(request, top, height, labelled) {
    const left = this.x(request.start), right = this.x(request.end);
    if (right < GUTTER || left > this.right) return;
    this.rows.push({ request, top, height });
    if (right - left < 1) return this.box(this.colours[mainPart(request)], left, top, 1, height);
    let start = request.start, resumed = false, widest = { x: 0, room: 0 };
    for (const [part, length] of request.segments) {
      if (part === DECODE) this.drawDecode(request, start, start + length, top, height, resumed);
      else this.stretch(this.colours[part], start, start + length, top, height);
      const x = Math.max(this.x(start), GUTTER), room = Math.min(this.x(start + length), this.right) - x;
      if (room > widest.room) widest = { x, room };
      start += length;
      resumed = part === PREEMPTED;
    }
    if (!request.finished) this.box(this.ink.ink, right - 2, top, 2, height);
    // The id goes where it hides the least.
    const width = labelled ? this.pen.measureText(request.id).width + 8 : Infinity;
    if (width + 8 > widest.room) return;
    this.box(`${this.ink.card}d0`, widest.x + 4, top + height / 2 - 6, width, 12);
    this.label(request.id, widest.x + 8, top + height / 2 + 0.5, this.ink.ink);
  }

  // drawDecode marks the request's steps that prefilled for another, once steps
  // are wide enough to see.
  drawDecode(request, start, end, top, height, resumed) {
    const { steps, requests } = this.run;
    let drawn = start;
    if (this.endStep - this.firstStep < 3 * this.width) {
      const from = Math.max(firstIndex(steps.count, (i) => steps.start[i] >= start), this.firstStep);
      for (let i = from; i < this.endStep && steps.start[i] < end; i++) {
        const isMember = ([first, n]) => steps.number[i] >= first && steps.number[i] < first + n;
        if (!steps.prefill[i] || !request.steps.some(isMember)) continue;
        const begin = Math.max(steps.start[i], drawn);
        this.stretch(this.colours[DECODE], drawn, begin, top, height);
        drawn = Math.max(Math.min(steps.start[i] + steps.length[i], end), begin);
        // Past its first token, a request prefills only to recompute, as it does on resuming.
        const recomputes = requests[steps.heaviest[i]] === request || (resumed && steps.start[i] === start);
        this.stretch(this.colours[recomputes ? RECOMPUTE : SHARED], begin, drawn, top, height);
      }
    }
    this.stretch(this.colours[DECODE], drawn, end, top, height);
  }

  drawGap(start, length) {
    const { pen } = this, left = this.x(start), right = this.x(start + length);
    if (right < GUTTER || left > this.right) return;
    const edges = [Math.max(left, 0), Math.min(right, this.right + 4)];
    pen.strokeStyle = this.ink.ink;
    pen.lineWidth = 1;
    pen.setLineDash([3, 3]);
    pen.strokeRect(edges[0], STEPS.top - 2, edges[1] - edges[0], this.canvas.clientHeight);
    pen.setLineDash([]);
    const text = `${duration(length)} gap`, width = pen.measureText(text).width + 10;
    const x = edges[1] - edges[0] > width + 4 ? edges[1] - width - 2 : edges[1] + 3;
    this.box(this.ink.ink, clamp(x, GUTTER, this.right - width), PINS.top + 2, width, PINS.height - 4);
    this.label(text, clamp(x, GUTTER, this.right - width) + 5, PINS.top + PINS.height / 2 + 0.5, this.ink.card);
  }
}
