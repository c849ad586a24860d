// Draws a fleet's charts against the clock, with uPlot.

import { lengthOf, MEASURES, worstOf } from "./data.js";
import { byId, element } from "./dom.js";
import { CLOCK_STEPS, clamp, clock, duration, number } from "./format.js";

// Each finding is marked in a row above the chart.
const MARK_HEIGHT = 16;

const themeColour = (name) => () => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const RULE = { stroke: themeColour("rule"), width: 1 };
const AXIS = { stroke: themeColour("quiet"), font: "12px system-ui, sans-serif", grid: RULE, ticks: { ...RULE, size: 4 }, gap: 2 };

const charts = [];

// fitCharts is for a change of the page's width or theme.
export function fitCharts() {
  for (const chart of charts) chart.setSize({ width: chart.root.parentElement.clientWidth, height: chart.height });
}

// cover gives an element, or all below it that follow its style, the edges of a range.
export function cover({ style }, fleet, range = [0, 0]) {
  for (const [i, edge] of ["--from", "--to"].entries()) style.setProperty(edge, `${100 * clamp(range[i] / fleet.length, 0, 1)}%`);
}

// drawCharts calls onRange after a drag, with the index of the chart's measure if it has
// one, and onPick with the request of a bar that was clicked.
export function drawCharts(fleet, onRange, onPick) {
  for (const chart of charts.splice(0)) chart.destroy();
  const { delayed, gauges } = fleet.charts;
  byId("delayed").hidden = !delayed;
  if (delayed) listen(plot(fleet, document.querySelector("#delayed .plot"), 170, number, stacked(delayed)), fleet, (range) => onRange(range));
  document.querySelectorAll(".lists .plot").forEach((box, m) => {
    // Each bin has the worst of the requests whose measured stretch began in it.
    const bars = new Array(fleet.bins).fill(null), { of } = MEASURES[m];
    for (const request of worstOf(fleet.requests, MEASURES[m])) bars[Math.floor((of(request).start * fleet.bins) / fleet.length)] ??= request;
    const chart = plot(fleet, box, 120, duration, [{
      label: "worst", numbers: bars.map((request) => request && lengthOf(of(request))), fill: "#2f7de1", width: 0, paths: uPlot.paths.bars({ size: [1, 8] }),
      value: (_chart, time, _series, i) => (time == null ? "–" : `${duration(time)}, ${bars[i].id.slice(-16)}`),
    }]);
    listen(chart, fleet, (range, bin) => (bars[bin] ? onPick(bars[bin]) : onRange(range, m)));
  });
  byId("gauges").replaceChildren();
  for (const { title, lines } of gauges ?? []) {
    const box = byId("gauges").appendChild(element("figure", "card", element("h3", "", title))).appendChild(element("div", "plot"));
    // Dots show the values that stand alone between breaks.
    const series = lines.map((line) => ({ ...line, stroke: line.colour, width: 1.5, points: { show: line.numbers.includes(null), size: 3 } }));
    listen(plot(fleet, box, 150, number, series), fleet, (range) => onRange(range));
  }
}

// stacked puts each line on those before it, and the top of the stack first.
function stacked(lines) {
  let below = [];
  return lines.map(({ label, colour, numbers }) => {
    below = numbers.map((value, i) => value + (below[i] ?? 0));
    return { label, numbers: below, fill: colour, stroke: colour, width: 0, value: (_chart, _sum, _series, i) => (i == null ? "–" : number(numbers[i] ?? 0)) };
  }).reverse();
}

function plot(fleet, box, height, write, series) {
  const { origin, length, bins, marks } = fleet, bin = length / bins, above = 8 + MARK_HEIGHT * marks.length;
  // The axis counts from a midnight, so that its ticks are round on the clock.
  const offset = origin % 864e8, time = (x, step) => clock(origin - offset + x, step), orDash = (write) => (_chart, value) => (value == null ? "–" : write(value));
  const chart = new uPlot({
    width: box.clientWidth, height: height + above, padding: [above, 30, 0, 0],
    // uPlot's own drag would zoom the one chart.
    cursor: { bind: { mousedown: () => null, dblclick: () => null }, y: false },
    scales: { x: { time: false, range: [offset, offset + length] }, y: { range: (_chart, _low, high) => [0, high || 1] } },
    axes: [
      { ...AXIS, size: 24, space: 90, incrs: CLOCK_STEPS, values: (_chart, ticks, _axis, _space, step) => ticks.map((x) => time(x, step)) },
      { ...AXIS, size: 56, space: 26, values: (_chart, ticks) => ticks.map((tick) => (tick == null ? "" : write(tick))) },
    ],
    series: [{ label: "UTC", value: orDash((x) => time(x, bin)) }, ...series.map((one) => ({ value: orDash(write), points: { show: false }, ...one }))],
  }, [Array.from({ length: bins }, (_, i) => offset + (i + 0.5) * bin), ...series.map(({ numbers }) => numbers)], box);
  marks.forEach(({ name, range }, i) => {
    // A late mark's name would run off the chart.
    const mark = chart.over.appendChild(element("div", range[0] > 0.7 * length ? "mark late" : "mark", element("b", "badge", name)));
    mark.style.top = `${MARK_HEIGHT * i + 14 - above}px`;
    cover(mark, fleet, range);
  });
  chart.over.append(element("div", "range"));
  charts.push(chart);
  return chart;
}

// listen uses pointer events, since uPlot's own selection knows no touch. After a click, onRange also gets the bin.
function listen({ over }, fleet, onRange) {
  let start;
  // A range takes in whole bins, so that it holds the bars that it touches.
  const binAt = (event) => Math.floor(clamp((event.clientX - over.getBoundingClientRect().left) / over.clientWidth, 0, 0.9999) * fleet.bins);
  const rangeTo = (event) => [Math.min(start, binAt(event)), Math.max(start, binAt(event)) + 1].map((bin) => (bin * fleet.length) / fleet.bins);
  over.onpointerdown = (event) => {
    over.setPointerCapture(event.pointerId);
    start = binAt(event);
  };
  over.onpointermove = (event) => over.hasPointerCapture(event.pointerId) && cover(over, fleet, rangeTo(event));
  over.onpointerup = (event) => over.hasPointerCapture(event.pointerId) && onRange(rangeTo(event), start === binAt(event) ? start : undefined);
  over.onlostpointercapture = () => ["--from", "--to"].map((edge) => over.style.removeProperty(edge));
}
