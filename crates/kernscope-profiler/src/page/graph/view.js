// @ts-check
// The graph on its canvas: what is unfolded, what is in view, and how it is coloured.

import { keepPainted } from "../parts/chart.js";
import { h } from "../parts/elements.js";
import { largest } from "../parts/numbers.js";
import { Pen } from "../parts/pen.js";
import { on, select, state } from "../parts/state.js";
import { Painter } from "./painter.js";
import { BOX_SIZE, composeScene, thinOut } from "./scene.js";
import { Viewport } from "./viewport.js";

/** @import { Box, Item } from "./box.js" */
/** @import { Colouring } from "./colouring.js" */
/** @import { Look } from "./painter.js" */
/** @import { PlacedBox, Route } from "./scene.js" */

const GRAPH_KEYS = "Up and Down select, Right unfolds and Left folds. Enter shows the table. Plus and minus zoom, and 0 fits.";

export class GraphView {
  /** @type {HTMLCanvasElement} */
  canvas = h("canvas.graph", { tabindex: 0, role: "application", "aria-label": `Graph of the model. ${GRAPH_KEYS}` });
  viewport = new Viewport();
  /** @type {(() => void)[]} They follow each change of what is unfolded, or of the colouring. */
  listeners = [];
  /** The highest measure of a folded box. */
  most = 0;
  /** @type {Map<Box, Look>} */
  #looks = new Map();
  /** @type {Route[] | undefined} */
  #selectedRoutes;
  /** @type {Box | undefined} What to show once the canvas has a size. */
  #firstBox;

  /**
   * @param {Box} root
   * @param {Colouring} colouring
   * @param {Box} [firstBox] What to start at, in place of the graph's top.
   */
  constructor(root, colouring, firstBox) {
    this.root = root;
    this.colouring = colouring;
    this.#firstBox = firstBox;
    firstBox?.unfoldAround();
    this.scene = composeScene(root);
    this.#restyle();
    on("select", () => (this.#selectedRoutes = undefined));
    on("search", () => this.#restyle());
    keepPainted(this.canvas, this.viewport, (/** @type {number} */ width) => this.#paint(width));
  }

  /** @returns {Box | undefined} The box of the selection, which may be hidden in a folded one. */
  get selected() {
    const item = /** @type {Item | null} */ (state.selected);
    return item?.box;
  }

  /** @param {Colouring} colouring */
  colourBy(colouring) {
    this.colouring = colouring;
    this.#restyle();
  }

  /**
   * The innermost box at a point of the canvas.
   * @param {number} canvasX
   * @param {number} canvasY
   * @returns {PlacedBox | undefined}
   */
  boxAt(canvasX, canvasY) {
    const { x, y } = this.viewport.toGraph(canvasX, canvasY);
    return [...this.scene.boxes.values()].findLast(({ left, top, right, bottom }) => left <= x && x <= right && top <= y && y <= bottom);
  }

  /**
   * Folds or unfolds a box, whose top stays where it is.
   * @param {Box} box
   */
  toggle(box) {
    if (box.children.length === 0) return;
    box.unfoldAround();
    const before = this.scene.boxes.get(box);
    box.isOpen = !box.isOpen;
    this.refold();
    const after = this.#placeOf(box);
    const { scale } = this.viewport;
    if (before) {
      const across = (before.left + before.right - after.left - after.right) / 2;
      this.viewport.pan(across * scale, (before.top - after.top) * scale);
    }
    this.reach(box);
  }

  /** Shows the top of the graph, above the folded box with most nodes. */
  showStart() {
    const folded = [...this.scene.boxes.values()].filter(({ box }) => !box.isOpen);
    this.viewport.showStart(folded.reduce((main, placed) => (placed.box.nodeCount > main.box.nodeCount ? placed : main)));
  }

  /** Lays the graph out again, after boxes were folded or unfolded. */
  refold() {
    this.scene = composeScene(this.root);
    this.#selectedRoutes = undefined;
    this.#restyle();
  }

  /**
   * Selects a box, unfolds those around it, and puts it in the middle.
   * @param {Box} box
   */
  goTo(box) {
    box.unfoldAround();
    this.refold();
    this.viewport.showClosely(this.#placeOf(box));
    select(box.item);
  }

  /**
   * Brings a box into view. Of an open one, that is the middle of its top, where its first nodes are.
   * @param {Box} box
   */
  reach(box) {
    const { left, top, right, bottom } = this.#placeOf(box);
    const { size, scale } = this.viewport;
    const excess = Math.max(0, right - left - Math.max(BOX_SIZE.width, (0.9 * size.width) / scale)) / 2;
    this.viewport.reach({ left: left + excess, right: right - excess, top, bottom: Math.min(bottom, top + size.height / scale / 2) });
  }

  /**
   * @param {Box} box
   * @returns {PlacedBox} Its place, or that of the folded box which hides it.
   */
  #placeOf(box) {
    return /** @type {PlacedBox} */ (this.scene.boxes.get(box.shown()));
  }

  #restyle() {
    const folded = [...this.scene.boxes.keys()].filter((box) => !box.isOpen && box.rows.length > 0);
    this.most = Math.max(0, largest(folded.map((box) => this.colouring.measure(box.rows))));
    this.#looks.clear();
    this.viewport.extent = this.scene;
    for (const listener of [...this.listeners, ...this.viewport.listeners]) listener();
  }

  /**
   * @param {Box} box
   * @returns {Look}
   */
  #lookOf(box) {
    let look = this.#looks.get(box);
    if (look) return look;
    const isSearching = state.query.trim() !== "" || state.group !== null;
    look = { figure: "", isDimmed: isSearching && box.linkedRows.every((row) => row.excluded) };
    if (box.rows.length > 0) {
      look.figure = this.colouring.figure(box.rows);
      look.shade = this.colouring.shade(box.rows, this.most);
    }
    this.#looks.set(box, look);
    return look;
  }

  /** @param {number} width */
  #paint(width) {
    if (width === 0) return;
    const { viewport, canvas } = this;
    const before = viewport.size;
    viewport.size = { width, height: canvas.clientHeight };
    if (before.width === 0) {
      this.showStart();
      if (this.#firstBox) viewport.showClosely(this.#placeOf(this.#firstBox));
    } else if (before.width !== width) {
      viewport.pan((width - before.width) / 2, 0);
    }

    const selected = this.selected?.shown();
    this.#selectedRoutes ??= selected ? thinOut(this.scene.routes.filter((route) => crossesBorder(route, selected))) : [];
    const painter = new Painter(new Pen(canvas, width, viewport.size.height), viewport);
    painter.paint(this.scene, (box) => this.#lookOf(box), selected, this.#selectedRoutes);
  }
}

/**
 * Whether a route is part of an edge that enters or leaves a box.
 * @param {Route} route
 * @param {Box} box
 * @returns {boolean}
 */
function crossesBorder({ wire }, box) {
  const startsInside = box.holds(wire.writer);
  return wire.readers.some((reader) => box.holds(reader) !== startsInside);
}
