// Lists the worst requests of the range that is picked.

import { MEASURES, worstOf } from "./data.js";
import { byId, element, link, linkTo, withLinks } from "./dom.js";
import { clock } from "./format.js";

const LISTED_WORST = 3;

function ranking(fleet, measure, range) {
  const stories = Map.groupBy(worstOf(fleet.requests, measure, range), measure.story);
  return [...stories.values()].slice(0, LISTED_WORST).map(([worst]) => worst);
}

function rangeLine(fleet, range) {
  const sampled = fleet.sampled ? " These charts and lists hold only the requests in the sample, and are not scaled up." : "";
  if (!range) return [`The whole run. Drag across any chart to pick a range, or click a bar.${sampled}`];
  const [from, to] = range.map((time) => clock(fleet.origin + time, (range[1] - range[0]) / 20));
  return [element("b", "", `From ${from} to ${to} UTC.`), `${sampled} `, link("", "Show the whole run", { fleet })];
}

export function showLists(fleet, range) {
  byId("range").replaceChildren(...rangeLine(fleet, range));
  document.querySelectorAll(".lists ol").forEach((list, m) => {
    const items = ranking(fleet, MEASURES[m], range).map((request) =>
      element("li", "", linkTo(request), " ", ...withLinks(request.sentences[request.says[m]], request)));
    list.replaceChildren(...(items.length ? items : [element("li", "quiet", "None here.")]));
  });
}
