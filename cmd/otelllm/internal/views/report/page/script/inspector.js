// Explains the request that is picked.

import { addressOf } from "./address.js";
import { byId, element, linkTo, withLinks } from "./dom.js";
import { clock, count, countOf, duration, percent } from "./format.js";

const LISTED_OTHERS = 500;

export const PARTS = [...document.querySelectorAll("[data-part]")].map((swatch) => swatch.dataset.part);

const tableRow = (name, ...numbers) => element("tr", "", element("td", "", ...name), ...numbers.map((text) => element("td", "number", text)));

// breakdown draws a bar and a table of some times that add up to a request's.
function breakdown(times) {
  const total = times.reduce((sum, { time }) => sum + time, 0);
  const bar = element("div", "bar"), table = element("table", "");
  for (const { name, className, time, after = [] } of times.filter(({ time }) => time > 0)) {
    bar.appendChild(element("span", className)).style.flexGrow = (100 * time) / total;
    table.append(tableRow([element("i", className), name, ...after], duration(time), percent(time / total)));
  }
  return [bar, table];
}

function causesOf({ causes }) {
  const times = causes.map(({ name, time, by }) => ({ name, time, className: `cause-${name.replace(/\W/g, "")}`, after: by && [" by ", linkTo(by)] }));
  return causes.length ? [element("h4", "", "Causes"), ...breakdown(times)] : [];
}

function budgetOf(request) {
  const times = request.budget.map((time, part) => ({ name: PARTS[part], className: PARTS[part], time }));
  return request.end > request.start ? [element("h4", "", "What it was doing"), ...breakdown(times)] : [];
}

// others lists pairs of a request and its amount, the largest first.
function others(className, pairs, write) {
  const listed = pairs.sort((a, b) => b[1] - a[1]).slice(0, LISTED_OTHERS), rest = pairs.length - listed.length;
  const rows = listed.map(([other, amount]) => tableRow([linkTo(other)], write(amount)));
  return [element("table", className, ...rows), element("small", "", rest ? `and ${count(rest)} more` : "")];
}

function victimsOf(request) {
  const victims = request.run.requests.filter((other) => other.culprit === request).map((other) => [other, other.blamed]);
  if (!victims.length) return [];
  const title = element("summary", "", `It is the culprit of ${countOf(victims.length, "request")}`);
  return [Object.assign(element("details", "", title, ...others("victims", victims, duration)), { open: true })];
}

function companionList(companions) {
  const title = element("summary", "", `${countOf(companions.size, "request")} here shared its steps`);
  return companions.size ? [element("details", "", title, ...others("companions", [...companions], (n) => countOf(n, "step")))] : [];
}

function factsOf({ facts, parent, run }) {
  const lead = "a sequence of ", at = parent ? facts.indexOf(lead + parent) + lead.length : -1;
  if (at < lead.length) return [facts];
  const link = Object.assign(element("a", "", parent), { href: addressOf({ run, find: parent }) });
  return [facts.slice(0, at), link, facts.slice(at + parent.length)];
}

export function inspect(request, companions) {
  const inspector = byId("inspector");
  if (!request) return inspector.replaceChildren(element("p", "quiet", "No request is picked."));
  const { culprit, trace } = request;
  inspector.replaceChildren(
    Object.assign(element("h3", "", request.id), { tabIndex: -1 }),
    element("small", "", ...factsOf(request)),
    element("small", "", `arrived ${clock(request.run.origin + request.start, 1e3)}${trace ? ` · trace ${trace}` : ""}`),
    ...request.sentences.map((sentence, i) => element("p", i ? "sentence" : "lead", ...withLinks(sentence, request))),
    ...(culprit ? [element("p", "sentence blame", element("span", "culprit", "Culprit "), linkTo(culprit))] : []),
    ...causesOf(request),
    ...victimsOf(request),
    ...budgetOf(request),
    ...companionList(companions),
  );
  inspector.scrollTop = 0;
}
