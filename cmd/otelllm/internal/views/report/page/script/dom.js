// Builds elements. Text from the input reaches the page only as text nodes.

import { addressOf, readAddress } from "./address.js";

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

export const escapePattern = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

export const link = (className, text, view) => Object.assign(element("a", className, text), { href: addressOf(view) });

// linkTo keeps the range that is picked. A request that the input lacks is only an id.
export function linkTo(request, find) {
  if (!request.id) return Object.assign(element("span", "id", request), { title: "The input does not have this request, or has several" });
  const { fleet = 0, range } = readAddress();
  return link("id", request.id, { request, find, range: Number(fleet) === request.run.fleet.index ? range : undefined });
}

// withLinks splits one of a request's sentences so that each id in it is a link. An id
// may be a bare number, which must not be taken for a count or a time.
export function withLinks(sentence, request) {
  if (!request.named.length) return [sentence];
  const ids = request.named.map(({ id }) => id).sort((a, b) => b.length - a.length).map(escapePattern).join("|");
  const pattern = new RegExp(`(?<=[ (])(?<!(?:token|step|tenant) )(${ids})(?=[.,;)]*(?: |$))(?! (?:[µm]?s|min|h|tokens?)\\b)`);
  return sentence.split(pattern).map((piece, i) => (i % 2 ? linkTo(request.named.find(({ id }) => id === piece)) : piece));
}
