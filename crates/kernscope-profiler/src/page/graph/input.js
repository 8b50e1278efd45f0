// @ts-check
// What the pointer, the wheel and the keys do in the graph.

import { SLIP, followPointer } from "../parts/chart.js";
import { followDragAndPinch } from "../parts/gestures.js";
import { overlap } from "../parts/labels.js";
import { clamp } from "../parts/numbers.js";
import { openRows, select } from "../parts/state.js";
import { HANDLE_WIDTH } from "./painter.js";
import { BOX_SIZE } from "./scene.js";

/** @import { Box } from "./box.js" */
/** @import { GraphView } from "./view.js" */

export const ZOOM_STEP = 1.5;
const BOXES_PER_PAGE = 10;

/** @param {GraphView} view */
export function followGraphPointer(view) {
  const { canvas, viewport } = view;

  // The inside of an open box is background, by which the graph is dragged. Its first line stands for it.
  const pointedAt = (/** @type {MouseEvent} */ event) => {
    const placed = view.boxAt(event.offsetX, event.offsetY);
    const { x, y } = viewport.toGraph(event.offsetX, event.offsetY);
    if (!placed) return undefined;
    const isOnFirstLine = y < placed.top + BOX_SIZE.header;
    if (placed.box.isOpen && !isOnFirstLine) return undefined;
    const left = placed.box.isOpen ? Math.max(placed.left, viewport.visible.left) : placed.left;
    return { box: placed.box, isOnHandle: x < left + HANDLE_WIDTH };
  };

  followPointer(canvas, (/** @type {MouseEvent} */ event) => pointedAt(event)?.box.item, () => []);
  followDragAndPinch(canvas, {
    drag: (across, down) => viewport.pan(across, down),
    pinch: (factor, x, y) => viewport.magnify(factor, x, y),
  });

  let pressedAt = { x: 0, y: 0 };
  let wasHandleClicked = false;
  canvas.addEventListener("pointerdown", (event) => (pressedAt = { x: event.clientX, y: event.clientY }));
  canvas.addEventListener("click", (event) => {
    // A drag also ends in a click, and a double click has two.
    const wasDragged = Math.hypot(event.clientX - pressedAt.x, event.clientY - pressedAt.y) >= SLIP;
    if (wasDragged || event.detail > 1) return;
    const target = pointedAt(event);
    wasHandleClicked = target !== undefined && target.isOnHandle && target.box.children.length > 0;
    if (target && wasHandleClicked) view.toggle(target.box);
  });
  canvas.addEventListener("dblclick", (event) => {
    const box = pointedAt(event)?.box;
    if (!box || wasHandleClicked) return;
    if (box.children.length > 0) view.toggle(box);
    else openRows(box.item);
  });

  // The wheel scrolls the page past the graph, unless that has the focus and can move further.
  const wheel = (/** @type {WheelEvent} */ event) => {
    if (event.ctrlKey || event.metaKey) {
      viewport.magnify(2 ** (-clamp(event.deltaY, -30, 30) / 80), event.offsetX, event.offsetY);
      event.preventDefault();
    } else if (document.activeElement === canvas) {
      const { x, y } = viewport;
      viewport.pan(-event.deltaX, -event.deltaY);
      if (viewport.x !== x || viewport.y !== y) event.preventDefault();
    }
  };
  canvas.addEventListener("wheel", wheel, { passive: false });
}

/**
 * The keys are those of a tree, as in the table.
 * @param {GraphView} view
 */
export function followGraphKeys(view) {
  const { canvas, viewport } = view;
  const current = () => view.selected?.shown();
  const choose = (/** @type {Box | null | undefined} */ box) => {
    if (!box || box === view.root) return;
    select(box.item);
    view.reach(box);
  };

  // It passes over what a search left out. With no selection, it starts at what is in view.
  const step = (/** @type {number} */ count) => {
    const from = current();
    const all = [...view.scene.boxes.values()];
    const isNarrowed = view.root.linkedRows.some((row) => row.excluded);
    const stops = all.filter(({ box }) => !isNarrowed || box === from || box.linkedRows.some((row) => !row.excluded));
    const at = stops.findIndex(({ box }) => box === from);
    if (at >= 0 || !Number.isFinite(count)) choose(stops[clamp(at + count, 0, stops.length - 1)]?.box);
    else choose((stops.find((placed) => placed.top >= viewport.visible.top && overlap(placed, viewport.visible)) ?? stops[0])?.box);
  };
  const unfoldOrEnter = () => {
    const box = current();
    if (box?.children.length && !box.isOpen) view.toggle(box);
    else step(1);
  };
  const foldOrLeave = () => {
    const box = current();
    if (box?.isOpen) view.toggle(box);
    else choose(box?.parent);
  };
  const withCurrent = (/** @type {(box: Box) => void} */ action) => () => {
    const box = current();
    if (box) action(box);
  };
  const magnify = (/** @type {number} */ factor) => {
    viewport.magnify(factor);
    withCurrent((box) => view.reach(box))();
  };

  /** @type {Record<string, (() => void) | undefined>} */
  const actions = {
    ArrowUp: () => step(-1),
    ArrowDown: () => step(1),
    PageUp: () => step(-BOXES_PER_PAGE),
    PageDown: () => step(BOXES_PER_PAGE),
    Home: () => step(-Infinity),
    End: () => step(Infinity),
    ArrowRight: unfoldOrEnter,
    ArrowLeft: foldOrLeave,
    " ": withCurrent((box) => view.toggle(box)),
    Enter: withCurrent((box) => openRows(box.item)),
    f: () => view.selected && view.goTo(view.selected),
    "+": () => magnify(ZOOM_STEP),
    "=": () => magnify(ZOOM_STEP),
    "-": () => magnify(1 / ZOOM_STEP),
    0: () => viewport.showWhole(),
  };
  /** @type {Record<string, (() => void) | undefined>} */
  const actionsWithShift = {
    ArrowUp: () => viewport.pan(0, viewport.size.height / 4),
    ArrowDown: () => viewport.pan(0, -viewport.size.height / 4),
    ArrowLeft: () => viewport.pan(viewport.size.width / 4, 0),
    ArrowRight: () => viewport.pan(-viewport.size.width / 4, 0),
  };
  canvas.addEventListener("keydown", (event) => {
    const action = (event.shiftKey && actionsWithShift[event.key]) || actions[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
}
