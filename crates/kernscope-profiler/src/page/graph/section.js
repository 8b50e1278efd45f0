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
/** Laying out takes a few milliseconds for each box that repeats no other, so a larger graph is unfolded a layer at a time. */
const MAX_UNFOLDED_AT_ONCE = 2000;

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
  const isSmall = countUnfolded(boxes) <= MAX_OPEN_AT_FIRST;
  for (const layer of boxes.filter((box) => box.isLayer)) layer.isOpen = isSmall || layer.nodeCount > root.nodeCount / 2;

  const view = new GraphView(root, colourings[0], firstRow?.box);
  followGraphPointer(view);
  followGraphKeys(view);

  const legend = h("div");
  const updateLegend = () => legend.replaceChildren(h("div", view.colouring.legend(view.most)));
  view.listeners.push(updateLegend);
  updateLegend();

  const note = "Double-click to unfold, drag to move. Pinch, or scroll with Ctrl, to zoom.";
  const hidden = model.nodes.length - root.nodeCount;
  const omission = hidden > 0 ? ` Not drawn: ${counted(hidden, "node")} of constants, shapes or unused results.` : "";
  const section = card(
    { id: "graph", title: "Graph", note, controls: graphControls(view, colourings), half: false },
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
  const facts = () => factsOfBox(box, summarise);
  return { title: box.name, box, facts, rows: box.linkedRows.length > 0 ? () => box.linkedRows : undefined };
}

/**
 * @param {Box} box
 * @param {(rows: Row[]) => Fact[]} summarise
 * @returns {Fact[]}
 */
function factsOfBox(box, summarise) {
  if (box.kind === "input" || box.kind === "output") return [[`The model's ${box.kind}`, box.output || box.name]];
  /** @type {Fact[]} */
  const ofRows = box.rows.length > 0 ? summarise(box.rows) : [["Runs in", box.nodeCount > 0 && describeWork(box)]];
  if (box.node) return [...ofRows, ["Operator", box.node.op], ...originFacts(box.node)];
  return [...ofRows, ["Nodes", box.nodeCount > 0 && whole(box.nodeCount)]];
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
 * @param {Box[]} boxes
 * @returns {number} How many of them are drawn when all layers are unfolded.
 */
function countUnfolded(boxes) {
  return boxes.filter((box) => box.parent?.isLayer).length;
}

/**
 * @param {GraphView} view
 * @param {Colouring[]} colourings
 * @returns {(HTMLElement | false)[]}
 */
function graphControls(view, colourings) {
  const { viewport } = view;
  const boxes = view.root.subtree().slice(1);
  const layers = boxes.filter((box) => box.isLayer);
  const folding = [button("Fold all", () => setAllOpen(view, boxes, false), undefined)];
  if (countUnfolded(boxes) <= MAX_UNFOLDED_AT_ONCE) folding.push(button("Unfold all", () => setAllOpen(view, layers, true), undefined));
  const zooming = [
    button("+", () => viewport.magnify(ZOOM_STEP), "Zoom in"),
    button("−", () => viewport.magnify(1 / ZOOM_STEP), "Zoom out"),
    button("Fit", () => viewport.showWhole(), undefined),
  ];
  return [
    colourings.length > 1 && colouringChoice(view, colourings),
    layers.length > 0 && h("div.controls", folding),
    h("div.controls", zooming),
  ];
}

/**
 * @param {GraphView} view
 * @param {Box[]} boxes
 * @param {boolean} isOpen
 */
function setAllOpen(view, boxes, isOpen) {
  for (const box of boxes) box.isOpen = isOpen;
  view.refold();
  view.showStart();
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
