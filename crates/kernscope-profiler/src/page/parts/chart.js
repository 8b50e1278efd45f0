// A canvas that redraws itself when anything changes, and answers to the pointer and to keys.

import { facts, h } from "./elements.js";
import { followDragAndPinch } from "./gestures.js";
import { clamp } from "./numbers.js";
import { Pen } from "./pen.js";
import { on, openRows, select, state } from "./state.js";

/** How far the pointer may slip in a click, in pixels. */
export const SLIP = 4;

const openSelection = () => state.selected && openRows(state.selected);

/**
 * - `draw(pen, plot)` paints. `plot` has the chart's `width`, and the `left` and `right` of its horizontal axis.
 * - `pick(x, y, plot)` gives the item at a point.
 * - `move(across, down)` gives the item that an arrow key leads to.
 * - `zoom`, if there is one, is the horizontal axis, which `plot.x` and `plot.value` then convert to and from.
 * - `fit()` zooms to the selection, on a double click or F. Without it, a double click opens as Enter does.
 * - `markFacts(item)` gives the facts of the mark that `pick` or `move` last found, beyond those of its item.
 */
export function chart({ label, height, left = 0, zoom, draw, pick, move, fit, markFacts = () => [] }) {
  const keys = `Arrow keys select, and Enter opens.${zoom ? " Plus and minus zoom, and 0 fits." : ""}`;
  const canvas = h(zoom ? "canvas.zooms" : "canvas", {
    tabindex: 0,
    role: "application",
    "aria-label": `${label}. ${keys}`,
    style: `height: ${height}px`,
  });
  const plot = {
    left,
    x: (value) => left + ((value - zoom.from) / zoom.length) * (plot.right - left),
    value: (x) => zoom.from + plot.fraction(x) * zoom.length,
    fraction: (x) => (x - left) / (plot.right - left),
  };
  keepPainted(canvas, zoom, (width) => {
    plot.width = plot.right = width;
    if (width > left) draw(new Pen(canvas, width, height), plot);
  });
  followPointer(canvas, (event) => pick(event.offsetX, event.offsetY, plot), markFacts);
  canvas.addEventListener("dblclick", fit ?? openSelection);
  if (zoom) followGestures(canvas, zoom, plot);
  followKeys(canvas, zoom, move, fit, markFacts);
  return canvas;
}

/** A `move` for charts whose items are in one order. It passes over those that a search left out. */
export function along(items) {
  return (across, down) => {
    const found = items.filter((item) => !item.excluded);
    return found[clamp(found.indexOf(state.selected) + across + down, 0, found.length - 1)];
  };
}

/** Paints at most once in a frame. A chart that is out of sight waits until it is seen. */
export function keepPainted(canvas, zoom, paint) {
  let [width, stale, visible] = [0, false, true];
  const paintIfStale = () => {
    if (!stale || !visible) return;
    stale = false;
    paint(width);
  };
  const invalidate = () => {
    stale = true;
    requestAnimationFrame(paintIfStale);
  };
  new ResizeObserver(([entry]) => paint((width = entry.contentRect.width))).observe(canvas);
  new IntersectionObserver((entries) => {
    visible = entries.at(-1).isIntersecting;
    paintIfStale();
  }).observe(canvas);
  on("theme", () => paint(width));
  on("select", invalidate);
  on("filter", invalidate);
  zoom?.listeners.push(invalidate);
}

export function followPointer(canvas, itemAt, markFacts) {
  const tooltip = h("div.tooltip", { hidden: "" });
  document.body.append(tooltip);
  const hide = () => (tooltip.hidden = true);
  let pressedAt = { x: 0, y: 0 };
  canvas.addEventListener("pointermove", (event) => {
    const item = event.buttons === 0 && itemAt(event);
    canvas.style.cursor = item ? "pointer" : "";
    tooltip.hidden = !item;
    if (!item) return;
    tooltip.replaceChildren(h("strong", item.title), facts([...markFacts(item), ...item.facts()]));
    const x = clamp(event.clientX + 14, 0, document.documentElement.clientWidth - tooltip.offsetWidth - 4);
    const below = event.clientY + 18;
    const y = below + tooltip.offsetHeight > innerHeight ? event.clientY - 10 - tooltip.offsetHeight : below;
    tooltip.style.translate = `${x}px ${y}px`;
  });
  canvas.addEventListener("pointerleave", hide);
  addEventListener("scroll", hide);
  canvas.addEventListener("pointerdown", (event) => (pressedAt = { x: event.clientX, y: event.clientY }));
  canvas.addEventListener("keydown", hide);
  canvas.addEventListener("click", (event) => {
    if (Math.hypot(event.clientX - pressedAt.x, event.clientY - pressedAt.y) >= SLIP) return;
    const item = itemAt(event) ?? null;
    select(item, markFacts(item));
  });
}

/** The wheel alone still scrolls the page. Browsers report a pinch on a trackpad as the wheel with Ctrl. */
function followGestures(canvas, zoom, plot) {
  followDragAndPinch(canvas, {
    drag: (across) => zoom.pan(-across / (plot.right - plot.left)),
    pinch: (factor, x) => zoom.magnify(factor, clamp(plot.fraction(x), 0, 1)),
  });
  const wheel = (event) => {
    if (event.ctrlKey || event.metaKey) {
      zoom.magnify(2 ** (-clamp(event.deltaY, -30, 30) / 50), clamp(plot.fraction(event.offsetX), 0, 1));
    } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      zoom.pan(event.deltaX / plot.width);
    } else {
      return;
    }
    event.preventDefault();
  };
  canvas.addEventListener("wheel", wheel, { passive: false });
}

function followKeys(canvas, zoom, move, fit, markFacts) {
  const go = (across, down) => {
    const item = move(across, down) ?? state.selected;
    select(item, markFacts(item));
  };
  const arrow = (across, event) => (zoom && event.shiftKey ? zoom.pan(across / 4) : go(across, 0));
  // Zooming ends with the selection still in view.
  const magnify = (factor) => {
    zoom?.magnify(factor);
    if (state.selected) move(0, 0);
  };
  const actions = {
    ArrowLeft: (event) => arrow(-1, event),
    ArrowRight: (event) => arrow(1, event),
    ArrowUp: () => go(0, -1),
    ArrowDown: () => go(0, 1),
    Enter: openSelection,
    f: fit,
    "+": () => magnify(2),
    "=": () => magnify(2),
    "-": () => magnify(0.5),
    0: () => zoom?.reset(),
  };
  canvas.addEventListener("keydown", (event) => {
    if (!actions[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key](event);
  });
}
