// Explains the request that is picked.

import { lengthOf, touches } from "./data.js";
import { byId, element, link, linkTo, withLinks } from "./dom.js";
import { around, clock, countOf, duration, percent } from "./format.js";

const tableRow = (name, ...numbers) => element("tr", "", element("td", "", ...name), ...numbers.map((text) => element("td", "number", text)));

function causesOf({ causes }) {
  const total = causes.reduce((sum, { time }) => sum + time, 0);
  const bar = element("div", "bar"), table = element("table", "causes");
  for (const { name, time, reason, by, owed } of causes.filter(({ time }) => time >= Math.min(1e3, total / 100))) {
    const className = `cause-${name.replace(/\W/g, "")}`;
    const whose = by ? element("small", "", owed ? `${duration(owed)} of it by ` : "above all ", linkTo(by)) : "";
    bar.appendChild(element("span", className)).style.flexGrow = (100 * time) / total;
    table.append(tableRow([element("i", className), name, element("small", "", reason), whose], duration(time), percent(time / total)));
  }
  return total ? [element("h4", "", "Causes"), bar, table] : [];
}

// harmTo says what a culprit cost a request that names it. Where the record lacks the
// culprit's own share, it gives the delay of which that is a part.
function harmTo(victim, culprit) {
  const sum = (field) => victim.causes.reduce((sum, cause) => sum + ((cause.by === culprit && cause[field]) || 0), 0);
  return { victim, exact: sum("owed") > 0, time: sum("owed") || sum("time") || (victim.gap?.most ?? 0) };
}

// whenHarmed links to the victim's worst gap, or else to the longest of the culprit's
// prefills that it lived through, or else to the time that they shared.
function whenHarmed({ gap, start, end }, culprit) {
  const to = (text, stretch) => link("step", text, { request: culprit, zoom: around(stretch, 1) });
  if (gap?.by === culprit) return to(gap.step ? `step ${gap.step}` : "its gap", gap);
  const [step] = culprit.prefills.filter(touches([start + 1, end - 1])).sort((a, b) => lengthOf(b) - lengthOf(a));
  return step ? to(`step ${step.number}`, step) : to("when", { start: Math.max(start, culprit.start), end: Math.min(end, culprit.end) });
}

function victimsOf(culprit) {
  const harms = culprit.run.requests.filter(({ named }) => named.includes(culprit)).map((victim) => harmTo(victim, culprit)).sort((a, b) => b.exact - a.exact || b.time - a.time);
  const table = element("table", "victims");
  for (const { victim, time, exact } of harms) table.append(tableRow([linkTo(victim)], (exact ? "" : "part of ") + duration(time), whenHarmed(victim, culprit)));
  return harms.length ? [element("h4", "", `Named by ${countOf(harms.length, "request")}, with what it cost each`), table] : [];
}

export function inspect(request) {
  const inspector = byId("inspector");
  if (!request) return inspector.replaceChildren(element("p", "quiet", "No request is picked."));
  const { culprit, trace } = request;
  inspector.replaceChildren(
    Object.assign(element("h3", "", request.id), { tabIndex: -1 }),
    element("small", "", request.facts),
    element("small", "", `arrived ${clock(request.run.fleet.origin + request.start, 1e3)}${trace ? ` · trace ${trace}` : ""}`),
    ...request.sentences.map((sentence, i) => element("p", i ? "sentence" : "lead", ...withLinks(sentence, request))),
    ...(culprit ? [element("p", "sentence blame", element("span", "culprit", "Culprit "), linkTo(culprit))] : []),
    ...causesOf(request),
    ...victimsOf(request),
  );
  inspector.scrollTop = 0;
}
