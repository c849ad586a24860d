// Lists the worst requests of the range that is picked, and the run's worst culprits.

import { addressOf } from "./address.js";
import { MEASURES, worstOf } from "./data.js";
import { byId, element, linkTo, withLinks } from "./dom.js";
import { clock } from "./format.js";

const LISTED_WORST = 3;

function ranking(run, measure, range) {
  const told = new Set(), listed = [];
  for (const request of worstOf(run, measure, range)) {
    if (listed.length === LISTED_WORST) break;
    if (!told.has(measure.story(request))) listed.push(request);
    told.add(measure.story(request));
  }
  return listed;
}

function rangeLine(run, range) {
  const sampled = run.sampled ? " These charts and lists hold only the requests in the sample, and are not scaled up." : "";
  if (!range) return [`The whole run. Drag across any chart to pick a range.${sampled}`];
  const [from, to] = range.map((time) => clock(run.origin + time, (range[1] - range[0]) / 20));
  return [element("b", "", `From ${from} to ${to} UTC.`), `${sampled} `, Object.assign(element("a", "", "Show the whole run"), { href: addressOf({ run }) })];
}

export function showLists(run, range) {
  byId("range").replaceChildren(...rangeLine(run, range));
  document.querySelectorAll(".lists ol").forEach((list, m) => {
    const items = ranking(run, MEASURES[m], range).map((request) =>
      element("li", "", linkTo(request), " ", ...withLinks(request.sentences[request.says[m]], request)));
    list.replaceChildren(...(items.length ? items : [element("li", "quiet", "None here.")]));
  });
  const culprits = run.culprits.map(({ who, sentence }) => element("li", "", linkTo(who), ` ${sentence}`));
  document.querySelector(`.findings[data-run="${run.index}"] .culprits`)
    .replaceChildren(...(culprits.length ? [element("h3", "", "Worst culprits"), element("ol", "", ...culprits)] : []));
}
