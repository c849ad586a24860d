// Finds requests by the rules of `otelllm explain --request`, and lists what was found.

import { MEASURES, worstOf } from "./data.js";
import { byId, element, escapePattern, linkTo } from "./dom.js";
import { clock, count } from "./format.js";

const LISTED_MATCHES = 500;

const idsOf = ({ id, parent, aliases }) => [id, parent, ...aliases].filter(Boolean);

// search returns every match, those of the fleet on show first.
export function search(fleets, shown, text) {
  const requests = [shown, ...fleets.filter((fleet) => fleet !== shown)].flatMap((fleet) => fleet.requests);
  const trace = text.toLowerCase().padStart(32, "0"), extended = new RegExp(shown.added.join(escapePattern(text)));
  const exact = requests.filter((request) => idsOf(request).includes(text) || request.trace === trace);
  if (exact.length) return exact;
  if (text.toLowerCase() === "slowest") return worstOf(requests, MEASURES[0]).slice(0, 1);
  return requests.filter((request) => idsOf(request).some((id) => extended.test(id)));
}

// showMatches says nothing of a single match, which is already on show.
export function showMatches(fleets, text, matches, picked) {
  const item = (request) => {
    const where = element("small", "", ` at ${clock(request.run.fleet.origin + request.start, 1e3)} on ${request.run.label}`);
    return element("li", "", Object.assign(linkTo(request, text), { ariaCurrent: request === picked }), where);
  };
  if (text && !matches.length) {
    const sampled = fleets.some((fleet) => fleet.sampled) ? " The input was sampled, so it may have been left out." : "";
    byId("matches").replaceChildren(element("p", "absent", `No request here has the id “${text}”.${sampled}`));
  } else if (matches.length > 1) {
    const some = matches.length > LISTED_MATCHES ? `; the first ${LISTED_MATCHES}` : "";
    byId("matches").replaceChildren(`${count(matches.length)} requests match${some}:`, element("ol", "", ...matches.slice(0, LISTED_MATCHES).map(item)));
  } else {
    byId("matches").replaceChildren();
  }
}
