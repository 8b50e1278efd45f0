// @ts-check
// Where in its owner's code a node comes from: the module, and the Python file and line.

import { h } from "./elements.js";

/** @typedef {{module?: string, location?: string, code?: string}} Origin */

/**
 * The file's name and the line, without the folders.
 * @param {string} [location]
 * @returns {string}
 */
export function shortLocation(location = "") {
  return location.replace(/^.*[/\\]/, "");
}

/**
 * @param {Origin} origin
 * @returns {[string, string | undefined][]}
 */
export function originFacts({ module, location }) {
  return [["Module", module], ["Code", shortLocation(location)]];
}

/**
 * The module and the line in a few words, or nothing if the model records neither.
 * @param {Origin} origin
 * @returns {string}
 */
export function briefOrigin({ module, location }) {
  return [module, shortLocation(location)].filter(Boolean).join(" · ");
}

/**
 * The same for a cell of a table, where the module gives way to the line.
 * @param {Origin} [origin]
 * @returns {HTMLElement | undefined}
 */
export function originCell({ module, location } = {}) {
  if (!module || !location) return undefined;
  return h("span.origin", h("span.path", h("bdi", module)), h("span", ` · ${shortLocation(location)}`));
}

/**
 * The whole path, which can be copied even where it is cut short, above the text of the line.
 * @param {Origin} origin
 * @returns {HTMLElement | undefined}
 */
export function codeExcerpt({ location, code }) {
  return location ? h("div.excerpt", h("p.muted.path", { title: location }, h("bdi", location)), code && h("code", code)) : undefined;
}

/**
 * A list of nodes, in which those from one line of code follow that line.
 * @param {(Origin & {name: string, op?: string})[]} nodes
 * @returns {HTMLElement}
 */
export function nodesByLine(nodes) {
  const lines = Map.groupBy(nodes, ({ module, location }) => `${module} ${location}`);
  const entries = [...lines.values()].map((ofLine) => {
    const [first] = ofLine;
    const names = ofLine.map(({ name, op }) => h("p.node", op && h("span", op), h("code.muted.path", { title: name }, h("bdi", name))));
    return h("li", first.module && h("strong", first.module), codeExcerpt(first), names);
  });
  return h("ul.nodes", entries);
}
