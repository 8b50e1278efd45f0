// Builds elements. A string only ever becomes a text node, so no name is read as markup.

import { sum } from "./numbers.js";

/**
 * `h("p.muted", { title }, ...children)`. The attributes are optional, and those named `on…` are listeners.
 * Children may come in arrays, and `null`, `undefined` and `false` are left out.
 */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length > 0) element.className = classes.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child != null && child !== false) element.append(child);
  return element;
}

export const button = (text, onclick, label) => h("button.button", { onclick, "aria-label": label }, text);
export const empty = (text) => h("p.empty", text);
export const swatch = (colour) => h("span.swatch", { style: `background: var(--${colour})` });
export const legend = (entries) => h("ul.legend", entries.map(([colour, text]) => h("li", swatch(colour), text)));

export function meter(fraction, colour) {
  return h("span.meter", h("span", { style: `width: ${100 * fraction}%; background: var(--${colour})` }));
}

/** A list of `[name, value]` pairs, without those that have no value. */
export function facts(pairs) {
  return h("dl.facts", pairs.filter(([, value]) => value).map(([name, value]) => [h("dt", name), h("dd", value)]));
}

/** The row of headline figures, each a `[name, value, note]`. */
export function tiles(figures) {
  const tile = ([name, value, note]) => h("div.card", h("dt", name), h("dd", h("strong", value), h("small", note)));
  return h("dl.tiles", figures.map(tile));
}

/** What the reader should know before the figures, if anything. */
export const notice = (lines) => lines.length > 0 && h("div.card.notice", lines.map((line) => h("p", line)));

/** A section. One with an `id` is listed in the bar at the top. */
export function card({ id, title, note, controls, half }, ...content) {
  const header = h("header", h("h2", title), h("p", note), controls);
  return h(half ? "section.card.half" : "section.card", { id, "aria-label": title }, header, content);
}

/** A bar of `[name, amount, colour]` parts, with its legend. */
export function stack(parts, format) {
  const present = parts.filter(([, amount]) => amount > 0);
  const total = sum(present.map(([, amount]) => amount));
  const piece = ([, amount, colour]) => h("span", { style: `flex: ${amount / total}; background: var(--${colour})` });
  const entries = present.map(([name, amount, colour]) => [colour, `${name} ${format(amount)}`]);
  return [h("div.stack", present.map(piece)), legend(entries)];
}
