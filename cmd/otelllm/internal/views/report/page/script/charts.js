// Draws the charts, with uPlot.

import { byId, colourOf, element, themeColour } from "./dom.js";
import { CLOCK_STEPS, clamp, clock, duration, number } from "./format.js";

const orDash = (write) => (_, value) => (value == null ? "–" : write(value));
const inSeconds = (seconds) => duration(seconds * 1e6);

function axis(options) {
  const rule = { stroke: () => themeColour("rule"), width: 1 };
  return { stroke: () => themeColour("quiet"), font: "12px system-ui, sans-serif", grid: rule, ticks: { ...rule, size: 4 }, gap: 2, ...options };
}

const valueAxis = (write) => axis({ size: 56, space: 26, values: (_, ticks) => ticks.map((tick) => (tick == null ? "" : write(tick))) });

// plot draws a chart that keeps the width of its box.
function plot(box, options, data) {
  const resizing = new ResizeObserver(() => chart.setSize({ width: box.clientWidth, height: options.height }));
  // uPlot's own drag would zoom the one chart, and clear the range that is shaded.
  const cursor = { bind: { mousedown: () => null, dblclick: () => null }, y: false };
  const chart = new uPlot({ width: box.clientWidth, cursor, hooks: { destroy: [() => resizing.disconnect()] }, ...options }, data, box);
  resizing.observe(box);
  return chart;
}

// RunCharts are those of one run against the clock. A drag across any of them calls
// onRange with the range and, for a chart of a measure, that measure's index.
export class RunCharts {
  constructor(run, onRange) {
    Object.assign(this, { run, onRange, charts: [] });
    const { worst, delayed, engine } = run.overTime;
    byId("delayed").hidden = !delayed.length;
    if (delayed.length) this.addDelayed(delayed);
    document.querySelectorAll(".lists .plot").forEach((box, measure) => {
      const bars = { label: "worst", fill: colourOf("run0"), width: 0, paths: uPlot.paths.bars({ size: [1, 8] }), points: { show: false } };
      this.add(box, 120, inSeconds, [bars], [worst[measure]], measure);
    });
    byId("engine").replaceChildren();
    for (const line of engine) {
      const box = element("div", "plot");
      byId("engine").append(element("figure", "card", element("h3", "", line.label), box));
      // Dots show the values that stand alone between breaks.
      const points = { show: line.values.includes(null), size: 3 };
      this.add(box, 150, number, [{ label: "mean", stroke: colourOf(line.class), width: 2, points }], [line.values]);
    }
  }

  // addDelayed stacks the causes, and draws the top of the stack first.
  addDelayed(lines) {
    let below = [];
    const stacked = lines.map(({ values }) => {
      below = values.map((value, i) => value + (below[i] ?? 0));
      return below;
    });
    const series = lines.map(({ label, values, class: className }) => ({
      label, fill: colourOf(className), stroke: colourOf(className), width: 0, points: { show: false },
      value: (_chart, _sum, _series, i) => (i == null ? "–" : number(values[i] ?? 0)),
    }));
    const chart = this.add(document.querySelector("#delayed .plot"), 170, number, series.reverse(), stacked.reverse());
    // Hiding a cause would give its area to the one above.
    chart.root.querySelector(".u-legend").inert = true;
  }

  add(box, height, write, series, values, measure) {
    const { origin, length, overTime: { bin } } = this.run;
    // The axis counts from a midnight, so that its ticks are round on the clock.
    const offset = origin % 864e8, time = (x, step) => clock(origin - offset + x, step);
    const chart = plot(box, {
      height, padding: [8, 30, 0, 0],
      scales: { x: { time: false, range: [offset, offset + Math.max(length, 1)] }, y: { range: (_chart, _low, high) => [0, high || 1] } },
      axes: [axis({ size: 24, space: 90, incrs: CLOCK_STEPS, values: (_chart, ticks, _axis, _space, step) => ticks.map((x) => time(x, step)) }), valueAxis(write)],
      series: [{ label: "UTC", value: orDash((x) => time(x, bin)) }, ...series.map((one) => ({ value: orDash(write), ...one }))],
    }, [values[0].map((_, i) => offset + (i + 0.5) * bin), ...values]);
    box.classList.add("pickable");
    chart.hooks.setSize = [() => this.highlight(this.range)];
    this.listen(chart, measure);
    this.charts.push(chart);
    return chart;
  }

  // listen uses pointer events, since uPlot's own selection knows no touch.
  listen({ over }, measure) {
    const { length, overTime: { bin } } = this.run;
    let start = null;
    // A range takes in whole bins, so that it holds the bars that it touches.
    const binAt = (event) => Math.floor((clamp((event.clientX - over.getBoundingClientRect().left) / over.clientWidth, 0, 0.9999) * length) / bin);
    const rangeTo = (event) => [Math.min(start, binAt(event)) * bin, (Math.max(start, binAt(event)) + 1) * bin];
    over.onpointerdown = (event) => {
      over.setPointerCapture(event.pointerId);
      start = binAt(event);
    };
    over.onpointermove = (event) => start !== null && this.shade(rangeTo(event));
    over.onpointerup = (event) => {
      if (start !== null) this.onRange(rangeTo(event), measure);
      start = null;
    };
    over.onpointercancel = () => {
      start = null;
      this.shade(this.range);
    };
  }

  highlight(range) {
    this.range = range;
    this.shade(range);
  }

  shade(range = [0, 0]) {
    for (const chart of this.charts) {
      const [left, right] = range.map((time) => clamp(time / Math.max(this.run.length, 1), 0, 1) * chart.over.clientWidth);
      chart.setSelect({ left, width: right - left, top: 0, height: chart.over.clientHeight }, false);
    }
  }

  destroy() {
    for (const chart of this.charts) chart.destroy();
  }
}

// drawLatencies draws each latency against its percentile, for all runs.
export function drawLatencies(latencies) {
  document.querySelectorAll("#latencies .plot").forEach((box, i) => {
    const { percentiles, lines } = latencies[i], percentile = (p) => `p${p}`;
    const series = lines.map((line) => ({
      label: line.label, value: orDash(inSeconds), stroke: colourOf(line.class), width: line.bound ? 1 : 2, dash: line.bound ? [3, 3] : [], points: { show: false },
    }));
    plot(box, {
      height: 150, padding: [8, 16, 0, 0],
      scales: { x: { time: false, range: [0, 100] }, y: { range: (_chart, _low, high) => [0, high || 1] } },
      axes: [axis({ size: 24, values: (_, ticks) => ticks.map(percentile) }), valueAxis(inSeconds)],
      series: [{ label: "at", value: orDash(percentile) }, ...series],
    }, [percentiles, ...lines.map(({ values }) => values)]);
  });
}
