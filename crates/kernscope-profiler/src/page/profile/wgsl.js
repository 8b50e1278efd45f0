// A shader's text, with enough colour to find one's way in it.

import { h } from "../parts/elements.js";

const KEYWORDS = "alias break case const continue default else enable fn for if let loop return struct switch var while";
const TOKENS = new RegExp(String.raw`(//.*|@\w+|\b(?:${KEYWORDS.replaceAll(" ", "|")})\b)`);

export function wgslListing(text) {
  const kind = (token) => ({ "/": "comment", "@": "attribute" })[token[0]] ?? "keyword";
  // Splitting on a group leaves its matches in the odd places.
  const pieces = text.split(TOKENS).map((piece, at) => (at % 2 === 1 ? h(`span.${kind(piece)}`, piece) : piece));
  return h("pre.wgsl", { tabindex: 0, "aria-label": "WGSL" }, pieces);
}
