// @ts-check
// The panel beside the graph. It describes the selection, and without one it lists where to look first.

import { button, facts, h } from "../parts/elements.js";
import { whole } from "../parts/format.js";
import { nodesByLine } from "../parts/origin.js";
import { on } from "../parts/state.js";

/** @import { Box } from "./box.js" */
/** @import { GraphView } from "./view.js" */

const MAX_RANKED = 10;
const MAX_NEIGHBOURS = 12;
const MAX_LISTED_NODES = 60;
/** The facts that the list of nodes gives in full. */
const FACTS_OF_NODES = ["Source", "Module", "Code"];

/**
 * @param {GraphView} view
 * @returns {HTMLElement}
 */
export function graphPanel(view) {
  const panel = h("aside.panel", { "aria-label": "Details of the graph" });
  const measured = view.root.subtree().filter((box) => !box.isLayer && box.rows.length > 0);
  /** @type {unknown[]} What the contents were made from. */
  let shown = [];

  const update = () => {
    const box = view.selected;
    const wanted = [box, box?.isOpen, view.colouring];
    if (wanted.every((part, at) => part === shown[at])) return;
    shown = wanted;
    if (panel.contains(document.activeElement)) view.canvas.focus({ preventScroll: true });
    panel.replaceChildren(h("div", box ? describeBox(box, view) : rankBoxes(measured, view)));
    panel.scrollTop = 0;
  };
  on("select", update);
  view.listeners.push(update);
  update();
  return panel;
}

/**
 * @param {Box[]} boxes
 * @param {GraphView} view
 * @returns {HTMLElement[]}
 */
function rankBoxes(boxes, view) {
  const { colouring } = view;
  const ranked = boxes
    .map((box) => ({ box, amount: colouring.measure(box.rows) }))
    .filter(({ amount }) => amount > 0)
    .sort((a, b) => b.amount - a.amount);
  const list = boxLinks(ranked.slice(0, MAX_RANKED).map(({ box }) => box), view);
  return [h("h3", colouring.ranking), ranked.length > 0 ? list : h("p.muted", "There are none.")];
}

/**
 * @param {Box} box
 * @param {GraphView} view
 * @returns {unknown[]}
 */
function describeBox(box, view) {
  const inside = box.subtree();
  const nodes = box.isLayer ? [] : inside.flatMap(({ node }) => node ?? []);
  const stated = (box.item?.facts() ?? []).filter(([name]) => box.isLayer || !FACTS_OF_NODES.includes(name));
  const neighbours = (/** @type {string} */ heading, /** @type {"writers" | "readers"} */ side) => {
    const outside = inside.flatMap((inner) => inner[side]).filter((other) => !box.holds(other));
    const boxes = [...new Set(outside.map(withFusion))];
    return boxes.length > 0 && [h("h3", heading), boxLinks(boxes.slice(0, MAX_NEIGHBOURS), view), andMore(boxes.length - MAX_NEIGHBOURS)];
  };
  const fold = box.children.length > 0 && button(box.isOpen ? "Fold" : "Unfold", () => view.toggle(box), undefined);
  return [
    h("header", h("strong", box.item?.title), fold),
    facts(stated),
    nodes.length > 0 && [
      h("h3", nodes.length > 1 ? `${whole(nodes.length)} nodes, fused` : "Node"),
      nodesByLine(nodes.slice(0, MAX_LISTED_NODES)),
      andMore(nodes.length - MAX_LISTED_NODES),
    ],
    box.node && facts([["Inputs", box.node.inputs?.filter(Boolean).join(", ")], ["Outputs", box.node.outputs?.join(", ")]]),
    neighbours("Reads from", "writers"),
    neighbours("Is read by", "readers"),
  ];
}

/**
 * The folded kernel that a node is in, or else the node.
 * @param {Box} node
 * @returns {Box}
 */
function withFusion(node) {
  return node.ancestry().find((box) => box.kind === "fused" && !box.isOpen) ?? node;
}

/**
 * @param {Box[]} boxes
 * @param {GraphView} view
 * @returns {HTMLElement}
 */
function boxLinks(boxes, view) {
  const entry = (/** @type {Box} */ box) => {
    const name = h("span.clipped.link", box.label);
    const figure = h("span", box.rows.length > 0 && view.colouring.figure(box.rows));
    const place = h("span.muted.path", h("bdi", box.place || box.caption));
    return h("li", h("button", { onclick: () => view.goTo(box) }, name, figure, place));
  };
  return h("ul.boxes", boxes.map(entry));
}

/**
 * @param {number} count
 * @returns {HTMLElement | false}
 */
function andMore(count) {
  return count > 0 && h("p.muted", `and ${whole(count)} more`);
}
