// Draws a fleet's charts against the clock, with uPlot.

import { barsOf, MEASURES } from "./data.js";
import { byId, colourOf, element, themeColour } from "./dom.js";
import { CLOCK_STEPS, clamp, clock, duration, number } from "./format.js";

// Each finding is marked in a row above the chart, and more would dwarf it.
const MOST_MARKS = 4, MARK_HEIGHT = 16;

const orDash = (write) => (_, value) => (value == null ? "–" : write(value));

function axis(options) {
  const rule = { stroke: () => themeColour("rule"), width: 1 };
  return { stroke: () => themeColour("quiet"), font: "12px system-ui, sans-serif", grid: rule, ticks: { ...rule, size: 4 }, gap: 2, ...options };
}

export class Charts {
  // onRange is called after a drag, with the index of the chart's measure if it has one.
  // onPick is called with the request of a bar that was clicked.
  constructor(fleet, onRange, onPick) {
    Object.assign(this, { fleet, onRange, onPick, charts: [], bin: (fleet.length + 1) / fleet.bins });
    byId("delayed").hidden = !fleet.delayed.lines;
    if (fleet.delayed.lines) this.addDelayed(fleet.delayed.lines);
    document.querySelectorAll(".lists .plot").forEach((box, measure) => {
      const bars = barsOf(fleet, MEASURES[measure]), value = (_chart, time, _series, i) => (time == null ? "–" : `${duration(time)}, ${bars[i].id.slice(-16)}`);
      const series = { label: "worst", value, fill: colourOf("engine0"), width: 0, paths: uPlot.paths.bars({ size: [1, 8] }), points: { show: false } };
      this.add(box, 120, duration, [series], [bars.map((request) => request && MEASURES[measure].of(request)[1])], measure, bars);
    });
    byId("gauges").replaceChildren();
    for (const { title, lines } of fleet.engines) {
      const box = element("div", "plot");
      byId("gauges").append(element("figure", "card", element("h3", "", title), box));
      // Dots show the values that stand alone between breaks.
      const series = lines.map(({ label, values, class: className }) => ({ label, stroke: colourOf(className), width: 1.5, points: { show: values.includes(null), size: 3 } }));
      this.add(box, 150, number, series, lines.map(({ values }) => values));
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

  add(box, plotHeight, write, series, values, measure, bars) {
    const { origin, length } = this.fleet, { bin } = this, marks = this.fleet.marks?.slice(0, MOST_MARKS) ?? [];
    // The axis counts from a midnight, so that its ticks are round on the clock.
    const offset = origin % 864e8, time = (x, step) => clock(origin - offset + x, step);
    const above = 8 + MARK_HEIGHT * marks.length, height = plotHeight + above;
    const resizing = new ResizeObserver(() => chart.setSize({ width: box.clientWidth, height }));
    const chart = new uPlot({
      width: box.clientWidth, height, padding: [above, 30, 0, 0],
      // uPlot's own drag would zoom the one chart, and clear the range that is shaded.
      cursor: { bind: { mousedown: () => null, dblclick: () => null }, y: false },
      hooks: { destroy: [() => resizing.disconnect()], setSize: [() => this.shade()] },
      scales: { x: { time: false, range: [offset, offset + length + 1] }, y: { range: (_chart, _low, high) => [0, high || 1] } },
      axes: [
        axis({ size: 24, space: 90, incrs: CLOCK_STEPS, values: (_chart, ticks, _axis, _space, step) => ticks.map((x) => time(x, step)) }),
        axis({ size: 56, space: 26, values: (_chart, ticks) => ticks.map((tick) => (tick == null ? "" : write(tick))) }),
      ],
      series: [{ label: "UTC", value: orDash((x) => time(x, bin)) }, ...series.map((one) => ({ value: orDash(write), ...one }))],
    }, [values[0].map((_, i) => offset + (i + 0.5) * bin), ...values], box);
    resizing.observe(box);
    marks.forEach(({ number, kind, range: [from, to] }, i) => {
      const mark = chart.over.appendChild(element("div", "mark", element("b", "badge", `${number} ${kind}`)));
      mark.style.cssText = `top: ${MARK_HEIGHT * i + 14 - above}px; left: ${(100 * from) / length}%; right: ${100 - (100 * to) / length}%`;
      // A late mark's name would run off the chart.
      if (from > 0.7 * length) mark.firstChild.style.right = 0;
    });
    this.listen(chart, measure, bars);
    this.charts.push(chart);
    return chart;
  }

  // listen uses pointer events, since uPlot's own selection knows no touch.
  listen({ over }, measure, bars = []) {
    let start = null;
    // A range takes in whole bins, so that it holds the bars that it touches.
    const binAt = (event) => Math.floor(clamp((event.clientX - over.getBoundingClientRect().left) / over.clientWidth, 0, 0.9999) * this.fleet.bins);
    const rangeTo = (event) => [Math.min(start, binAt(event)) * this.bin, (Math.max(start, binAt(event)) + 1) * this.bin];
    over.onpointerdown = (event) => {
      over.setPointerCapture(event.pointerId);
      start = binAt(event);
    };
    over.onpointermove = (event) => start !== null && this.shade(rangeTo(event));
    over.onpointerup = (event) => {
      if (start === binAt(event) && bars[start]) this.onPick(bars[start]);
      else if (start !== null) this.onRange(rangeTo(event), measure);
      start = null;
    };
    over.onpointercancel = () => {
      start = null;
      this.shade();
    };
  }

  shade(range = this.range ?? [0, 0]) {
    for (const chart of this.charts) {
      const [left, right] = range.map((time) => clamp(time / (this.fleet.length + 1), 0, 1) * chart.over.clientWidth);
      chart.setSelect({ left, width: right - left, top: 0, height: chart.over.clientHeight }, false);
    }
  }

  redraw() {
    for (const chart of this.charts) chart.redraw();
  }

  destroy() {
    for (const chart of this.charts) chart.destroy();
  }
}
