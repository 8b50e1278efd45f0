// @ts-check
// The section that shows a model as a graph, on the pages of all commands.

import { button, card, h } from "../parts/elements.js";
import { counted, whole } from "../parts/format.js";
import { originFacts } from "../parts/origin.js";
import { on } from "../parts/state.js";
import { ZOOM_STEP, followGraphKeys, followGraphPointer } from "./input.js";
import { graphPanel } from "./panel.js";
import { buildTree } from "./tree.js";
import { GraphView } from "./view.js";

/** @import { Box, Fact, Item, Row } from "./box.js" */
/** @import { Colouring } from "./colouring.js" */
/** @import { ModelOutline } from "./nodes.js" */

/** A graph of up to this many kernels and views starts with all its layers unfolded. */
const MAX_OPEN_AT_FIRST = 24;
/** Laying out takes about a millisecond for each box, so a larger graph is unfolded a layer at a time. */
const MAX_UNFOLDED_AT_ONCE = 3000;

/**
 * It is left out if the nodes were saved without their tensors, since there would be no edges.
 * @template {Row} R
 * @param {ModelOutline & {rows: R[]}} model
 * @param {object} page
 * @param {Colouring<R>[]} page.colourings The first is shown at first.
 * @param {(rows: R[]) => Fact[]} page.summarise Gives the facts of several rows together.
 * @param {R} [page.firstRow] What to show at first, in place of the graph's top.
 * @returns {HTMLElement | null}
 */
export function graphSection(model, { colourings, summarise, firstRow }) {
  if (!model.nodes.some((node) => node.outputs)) return null;
  const root = buildTree(model);
  if (root.children.length === 0) return null;
  const boxes = root.subtree().slice(1);
  for (const box of boxes) box.item = itemOfBox(box, /** @type {(rows: Row[]) => Fact[]} */ (summarise));
  const layers = boxes.filter((box) => box.isLayer);
  const unfoldedCount = boxes.filter((box) => box.parent?.isLayer).length;
  for (const layer of layers) layer.isOpen = unfoldedCount <= MAX_OPEN_AT_FIRST || layer.nodeCount > root.nodeCount / 2;

  const view = new GraphView(root, colourings[0], firstRow?.box);
  followGraphPointer(view);
  followGraphKeys(view);

  const legend = h("div");
  const updateLegend = () => legend.replaceChildren(h("div", view.colouring.legend(view.most)));
  view.listeners.push(updateLegend);
  updateLegend();

  const foldAll = () => setAllOpen(view, boxes, false);
  const unfoldAll = () => setAllOpen(view, layers, true);
  const controls = [
    colourings.length > 1 && colouringChoice(view, colourings),
    layers.length > 0 && h(
      "div.controls",
      button("Fold all", foldAll, undefined),
      unfoldedCount <= MAX_UNFOLDED_AT_ONCE && button("Unfold all", unfoldAll, undefined),
    ),
    h(
      "div.controls",
      button("+", () => view.viewport.magnify(ZOOM_STEP), "Zoom in"),
      button("−", () => view.viewport.magnify(1 / ZOOM_STEP), "Zoom out"),
      button("Fit", () => view.viewport.showWhole(), undefined),
    ),
  ];
  const note = "Double-click a box to unfold it. Drag to move. Pinch, or scroll with Ctrl, to zoom.";
  const hidden = model.nodes.length - root.nodeCount;
  const omission = hidden > 0 ? ` Not drawn: ${counted(hidden, "node")} that no run computes, such as constants.` : "";
  const section = card(
    { id: "graph", title: "Graph", note, controls, half: false },
    h("div.explorer", view.canvas, graphPanel(view)),
    h("footer.key", legend, h("p.legend", `A dashed box needs no kernel.${omission}`)),
  );

  on("locate", (/** @type {Item} */ item) => {
    if (!item.box || !root.holds(item.box)) return;
    section.scrollIntoView();
    view.canvas.focus({ preventScroll: true });
    view.goTo(item.box);
  });
  return section;
}

/**
 * A box that is just one row selects that row, so that the table and the charts mark it too.
 * @param {Box} box
 * @param {(rows: Row[]) => Fact[]} summarise
 * @returns {Item}
 */
function itemOfBox(box, summarise) {
  if (!box.isLayer && box.rows.length === 1 && box.linkedRows.length === 1) return box.rows[0];
  const facts = () => {
    /** @type {Fact[]} */
    const ofRows = box.rows.length > 0 ? summarise(box.rows) : [["Runs in", describeWork(box)]];
    /** @type {Fact[]} */
    const ofBox = box.node ? [["Operator", box.node.op], ...originFacts(box.node)] : [["Nodes", box.nodeCount > 0 && whole(box.nodeCount)]];
    const isEnd = box.kind === "input" || box.kind === "output";
    return isEnd ? [/** @type {Fact} */ ([`The model's ${box.kind}`, box.output || box.name])] : [...ofRows, ...ofBox];
  };
  return { title: box.name, box, facts, rows: box.linkedRows.length > 0 ? () => box.linkedRows : undefined };
}

/**
 * What does the work of a box that no row counts for.
 * @param {Box} box
 * @returns {string}
 */
function describeWork({ linkedRows }) {
  if (linkedRows.length === 0) return "no kernel of its own";
  return linkedRows.length === 1 ? linkedRows[0].title : `${whole(linkedRows.length)} other kernels`;
}

/**
 * @param {GraphView} view
 * @param {Box[]} boxes
 * @param {boolean} isOpen
 */
function setAllOpen(view, boxes, isOpen) {
  for (const box of boxes) box.isOpen = isOpen;
  view.refold();
  view.viewport.showStart();
  if (view.selected) view.reach(view.selected);
}

/**
 * @param {GraphView} view
 * @param {Colouring[]} colourings
 * @returns {HTMLElement}
 */
function colouringChoice(view, colourings) {
  const option = (/** @type {Colouring} */ colouring) => {
    const checked = colouring === view.colouring ? "" : null;
    const onchange = () => view.colourBy(colouring);
    return h("label", h("input", { type: "radio", name: "colouring", autocomplete: "off", checked, onchange }), colouring.name);
  };
  return h("div.choice", { role: "radiogroup", "aria-label": "Colour by" }, colourings.map(option));
}
