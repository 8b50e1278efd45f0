// @ts-check
// Draws the part of a scene that is in view.

import { overlap } from "../parts/labels.js";
import { colour } from "../parts/theme.js";
import { BOX_SIZE, isSlim } from "./scene.js";

/** @import { Rectangle } from "../parts/labels.js" */
/** @import { Pen } from "../parts/pen.js" */
/** @import { Box } from "./box.js" */
/** @import { Shade } from "./colouring.js" */
/** @import { PlacedBox, Route, Scene } from "./scene.js" */
/** @import { Viewport } from "./viewport.js" */

/** @typedef {{figure: string, shade?: Shade, isDimmed: boolean}} Look */

/** The width at the left of a box's first line that folds and unfolds it. */
export const HANDLE_WIDTH = 28;
/** Below this scale text could not be read, and is left out. */
const MIN_TEXT_SCALE = 0.3;
const DIMMED_OPACITY = 0.3;
const GRAPH_FONT = getComputedStyle(document.documentElement).getPropertyValue("--sans");

export class Painter {
  #pen;
  /** @type {CanvasRenderingContext2D} */
  #context;
  #scale;
  #visible;

  /**
   * @param {Pen} pen
   * @param {Viewport} viewport
   */
  constructor(pen, viewport) {
    this.#pen = pen;
    this.#context = pen.context;
    this.#scale = viewport.scale;
    this.#visible = viewport.visible;
    this.#context.translate(viewport.x, viewport.y);
    this.#context.scale(viewport.scale, viewport.scale);
  }

  /**
   * @param {Scene} scene
   * @param {(box: Box) => Look} lookOf
   * @param {Box | undefined} selected
   * @param {Route[]} selectedRoutes
   */
  paint(scene, lookOf, selected, selectedRoutes) {
    const inView = [...scene.boxes.values()].filter((placed) => overlap(placed, this.#visible));
    const open = inView.filter(({ box }) => box.isOpen);
    const folded = inView.filter(({ box }) => !box.isOpen);
    for (const placed of open) this.#frame(placed);
    this.#routes(scene.drawnRoutes, "edge", 1.25);
    this.#routes(selectedRoutes, "accent", 2);
    for (const placed of open) this.#titleBar(placed, lookOf(placed.box));
    for (const placed of folded) this.#body(placed, lookOf(placed.box));
    if (this.#scale >= MIN_TEXT_SCALE) {
      for (const placed of open) this.#header(placed, lookOf(placed.box));
      for (const placed of folded) this.#contents(placed, lookOf(placed.box));
    }
    const outlined = selected && scene.boxes.get(selected);
    if (outlined) {
      this.#trace(outlined, cornerRadius(outlined.box) + 2, 2);
      this.#stroke("accent", 2.5);
    }
    this.#breadcrumbs(open);
  }

  /**
   * Names the innermost layer that is around the top of the view, since its own first line is out of sight.
   * @param {PlacedBox[]} open
   */
  #breadcrumbs(open) {
    const { left, top, right } = this.#visible;
    const middle = (left + right) / 2;
    const around = open.findLast((placed) => {
      return placed.box.isLayer && placed.top + BOX_SIZE.header / 2 < top && placed.left < middle && middle < placed.right;
    });
    if (!around) return;
    this.#context.translate(left, top);
    this.#context.scale(1 / this.#scale, 1 / this.#scale);
    this.#ink(11, 600, 1);
    const width = Math.min(this.#pen.measure(around.box.name), (right - left) * this.#scale - 32);
    this.#trace({ left: 8, top: 8, right: width + 24, bottom: 30 }, 6);
    this.#fill("frame", 0.95);
    this.#pen.fill("text", 1).text(around.box.name, 16, 19.5, "left", width);
  }

  /** @param {PlacedBox} placed */
  #frame(placed) {
    this.#trace(placed, cornerRadius(placed.box));
    // Two colours by turns tell a box from the one around it, at any depth.
    this.#fill(placed.box.ancestry().length % 2 === 0 ? "card" : "well", 1);
    this.#stroke("edge", 1, 0.7);
  }

  /**
   * The background of an open box's first line, behind which edges show only faintly. An open layer has no shade,
   * since its children have.
   * @param {PlacedBox} placed
   * @param {Look} look
   */
  #titleBar({ box, left, top, right }, { shade, isDimmed }) {
    const radius = cornerRadius(box) - 1;
    this.#trace({ left, top, right, bottom: top + BOX_SIZE.header }, [radius, radius, 0, 0], -0.5);
    this.#fill("frame", 0.8);
    if (shade && !box.isLayer && !isDimmed) this.#fill(shade.colour, shade.strength);
  }

  /**
   * @param {PlacedBox} placed
   * @param {Look} look
   */
  #body(placed, { shade, isDimmed }) {
    const { box } = placed;
    const opacity = isDimmed ? DIMMED_OPACITY : 1;
    const radius = cornerRadius(box);
    // A folded layer looks like a stack of cards.
    if (box.isLayer && this.#scale >= MIN_TEXT_SCALE) {
      this.#trace({ ...placed, left: placed.left + 6, right: placed.right - 6, bottom: placed.bottom + 4 }, radius);
      this.#fill("frame", opacity);
      this.#stroke("edge", 1, 0.7 * opacity);
    }
    this.#trace(placed, radius);
    this.#fill(box.kind === "input" || box.kind === "output" ? "frame" : "card", 1);
    if (shade) this.#fill(shade.colour, shade.strength * opacity);
    const isView = box.kind === "node" && box.linkedRows.length === 0;
    this.#stroke("edge", 1, opacity, isView);
  }

  /**
   * The first line of an open box. It stays in view for as long as the box does.
   * @param {PlacedBox} placed
   * @param {Look} look
   */
  #header(placed, look) {
    const left = Math.max(placed.left, Math.min(this.#visible.left, placed.right - BOX_SIZE.width));
    const right = Math.min(placed.right, Math.max(this.#visible.right, left + BOX_SIZE.width));
    this.#firstLine({ ...placed, left, right }, look);
  }

  /**
   * @param {PlacedBox} placed
   * @param {Look} look
   */
  #contents(placed, look) {
    const { box, left, top, right } = placed;
    const opacity = look.isDimmed ? DIMMED_OPACITY : 1;
    if (isSlim(box) || box.kind === "input" || box.kind === "output") {
      this.#ink(11.5, box.node ? 400 : 600, box.node && box.linkedRows.length === 0 ? 0.7 * opacity : opacity);
      const text = [box.label, box.output].filter(Boolean).join("  ");
      this.#pen.text(text, (left + right) / 2, top + BOX_SIZE.line / 2 + 0.5, "center", right - left - 16);
      return;
    }
    this.#firstLine(placed, look);
    this.#ink(11, 400, 0.78 * opacity);
    const start = left + (box.children.length > 0 ? HANDLE_WIDTH : 10);
    this.#twoEnded(box.caption === box.label ? "" : box.caption, box.output, start, right - 10, top + 32);
    if (box.kind === "fused") this.#chips(placed, opacity);
  }

  /**
   * @param {PlacedBox} placed
   * @param {Look} look
   */
  #firstLine({ box, left, top, right }, { figure, isDimmed }) {
    const opacity = isDimmed ? DIMMED_OPACITY : 1;
    const middle = top + BOX_SIZE.header / 2;
    const canFold = box.children.length > 0;
    if (canFold) this.#handle(left + HANDLE_WIDTH / 2 + 1, middle, box.isOpen, opacity);
    this.#ink(12, 600, opacity);
    this.#twoEnded(box.label, figure, left + (canFold ? HANDLE_WIDTH : 10), right - 10, middle + 0.5);
  }

  /**
   * A plus or a minus in a small square.
   * @param {number} x
   * @param {number} y
   * @param {boolean} isOpen
   * @param {number} opacity
   */
  #handle(x, y, isOpen, opacity) {
    this.#trace({ left: x - 7, top: y - 7, right: x + 7, bottom: y + 7 }, 3);
    this.#fill("text", 0.1 * opacity);
    this.#pen.fill("text", opacity).box(x - 4, y - 0.75, 8, 1.5);
    if (!isOpen) this.#pen.box(x - 0.75, y - 4, 1.5, 8);
  }

  /**
   * The operators of a fused kernel's nodes, as many as fit.
   * @param {PlacedBox} placed
   * @param {number} opacity
   */
  #chips({ box, left, right, bottom }, opacity) {
    const middle = bottom - 15;
    const roomForCount = 34;
    let x = left + 8;
    this.#ink(10, 400, opacity);
    for (const [at, node] of box.children.entries()) {
      const width = this.#pen.measure(node.label) + 10;
      const isLast = at === box.children.length - 1;
      if (!node.node || x + width > right - (isLast ? 8 : roomForCount)) {
        this.#pen.fill("text", opacity).text(`+${box.nodeCount - at}`, x + 2, middle + 0.5);
        return;
      }
      this.#trace({ left: x, top: middle - 8, right: x + width, bottom: middle + 8 }, 4);
      this.#fill("text", 0.09 * opacity);
      this.#pen.fill("text", opacity).text(node.label, x + 5, middle + 0.5);
      x += width + 3;
    }
  }

  /**
   * One line with a text at each end. The first gives way to the second.
   * @param {string} first
   * @param {string} second
   * @param {number} left
   * @param {number} right
   * @param {number} y
   */
  #twoEnded(first, second, left, right, y) {
    const secondWidth = Math.min(this.#pen.measure(second), (first ? 0.65 : 1) * (right - left));
    if (second) this.#pen.text(second, right, y, "right", secondWidth);
    if (first) this.#pen.text(first, left, y, "left", right - left - secondWidth - 8);
  }

  /**
   * @param {Route[]} routes
   * @param {string} name
   * @param {number} width
   */
  #routes(routes, name, width) {
    const context = this.#context;
    const inView = routes.filter(({ stretches }) => {
      const ends = [stretches[0].top, stretches[stretches.length - 1].bottom];
      return Math.min(...ends) < this.#visible.bottom && Math.max(...ends) > this.#visible.top;
    });
    for (const [isLoose, group] of Map.groupBy(inView, (route) => route.isLoose)) {
      context.beginPath();
      for (const route of group) traceRoute(context, route);
      this.#stroke(name, width, 1, isLoose);
    }
    if (this.#scale < MIN_TEXT_SCALE) return;
    this.#pen.fill(name);
    for (const { stretches } of inView.filter((route) => route.hasArrow)) {
      const { x, bottom } = stretches[stretches.length - 1];
      this.#pen.area([[x, bottom], [x - 3.5, bottom - 6], [x + 3.5, bottom - 6]]);
    }
  }

  /**
   * @param {number} size
   * @param {number} weight
   * @param {number} opacity
   */
  #ink(size, weight, opacity) {
    this.#context.font = `${weight} ${size}px ${GRAPH_FONT}`;
    this.#pen.fill("text", opacity);
  }

  /**
   * @param {Rectangle} area
   * @param {number | number[]} radius
   */
  #trace({ left, top, right, bottom }, radius, outset = 0) {
    this.#context.beginPath();
    this.#context.roundRect(left - outset, top - outset, right - left + 2 * outset, bottom - top + 2 * outset, radius);
  }

  /**
   * @param {string} name
   * @param {number} opacity
   */
  #fill(name, opacity) {
    this.#pen.fill(name, opacity);
    this.#context.fill();
  }

  /**
   * A line keeps half of its width on the screen, however far the view is zoomed out.
   * @param {string} name
   * @param {number} width
   */
  #stroke(name, width, opacity = 1, isDashed = false) {
    this.#pen.fill(name, opacity);
    this.#context.strokeStyle = colour(name);
    this.#context.lineWidth = Math.max(width, width / 2 / this.#scale);
    this.#context.setLineDash(isDashed && this.#scale >= MIN_TEXT_SCALE ? [4, 3] : []);
    this.#context.stroke();
  }
}

/**
 * @param {Box} box
 * @returns {number}
 */
function cornerRadius(box) {
  if (box.kind === "input" || box.kind === "output") return BOX_SIZE.line / 2;
  return box.isLayer ? 10 : 5;
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Route} route
 */
function traceRoute(context, { stretches, isLoose, hasArrow }) {
  const [first] = stretches;
  context.moveTo(first.x, first.top);
  context.lineTo(first.x, first.bottom);
  for (let at = 1; at < stretches.length; at++) {
    const from = stretches[at - 1];
    const to = stretches[at];
    const end = hasArrow && at === stretches.length - 1 ? to.top - 5 : to.top;
    if (isLoose) {
      // It swings out to the side, so that it shows between two boxes that are one above the other.
      const swing = Math.max(from.x, to.x) + BOX_SIZE.width;
      context.bezierCurveTo(swing, from.bottom + 60, swing, end - 60, to.x, end);
    } else {
      const middle = (from.bottom + end) / 2;
      context.bezierCurveTo(from.x, middle, to.x, middle, to.x, end);
    }
    context.lineTo(to.x, to.bottom);
  }
}
