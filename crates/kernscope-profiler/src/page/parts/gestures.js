// @ts-check
// Dragging with the mouse or a finger, and pinching with two fingers.

/**
 * @typedef {object} GestureHandlers
 * @property {(across: number, down: number) => void} drag Takes a movement in pixels.
 * @property {(factor: number, x: number, y: number) => void} pinch Takes the point between the fingers.
 */

/**
 * @param {HTMLElement} surface
 * @param {GestureHandlers} handlers
 */
export function followDragAndPinch(surface, { drag, pinch }) {
  /** @type {Map<number, {x: number, y: number}>} */
  const pressed = new Map();

  // The middle of the first two pointers, and their distance. One pointer is its own middle.
  const grip = () => {
    const [first, second = first] = pressed.values();
    return {
      x: (first.x + second.x) / 2,
      y: (first.y + second.y) / 2,
      spread: Math.hypot(first.x - second.x, first.y - second.y),
    };
  };

  surface.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    surface.setPointerCapture(event.pointerId);
    pressed.set(event.pointerId, { x: event.offsetX, y: event.offsetY });
  });
  surface.addEventListener("pointermove", (event) => {
    if (!pressed.has(event.pointerId)) return;
    const before = grip();
    pressed.set(event.pointerId, { x: event.offsetX, y: event.offsetY });
    const after = grip();
    drag(after.x - before.x, after.y - before.y);
    if (before.spread > 0 && after.spread > 0) pinch(after.spread / before.spread, after.x, after.y);
  });
  surface.addEventListener("pointerup", (event) => pressed.delete(event.pointerId));
  surface.addEventListener("pointercancel", (event) => pressed.delete(event.pointerId));

  // A browser takes two fingers that drift up or down for scrolling, and would then end the pinch.
  const keepPinch = (/** @type {TouchEvent} */ event) => {
    if (event.touches.length > 1 && event.cancelable) event.preventDefault();
  };
  surface.addEventListener("touchmove", keepPinch, { passive: false });
}
