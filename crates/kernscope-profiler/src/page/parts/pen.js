// Draws on a canvas in CSS pixels, with the theme's colours by name.

import { colour } from "./theme.js";

const FONT = getComputedStyle(document.documentElement).getPropertyValue("--sans");

export class Pen {
  /** Clears the canvas, and fits its pixels to the screen's. */
  constructor(canvas, width, height) {
    const [columns, rows] = [width, height].map((length) => Math.round(length * devicePixelRatio));
    if (canvas.width !== columns || canvas.height !== rows) [canvas.width, canvas.height] = [columns, rows];
    this.context = canvas.getContext("2d");
    this.context.reset();
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.font = `11px ${FONT}`;
    this.context.textBaseline = "middle";
  }

  /** Setting a canvas's colour parses it, which would take most of the time of a chart with many marks. */
  fill(name, opacity = 1) {
    if (name !== this.filling) this.context.fillStyle = colour((this.filling = name));
    if (opacity !== this.opacity) this.context.globalAlpha = this.opacity = opacity;
    return this;
  }

  box(x, y, width, height) {
    this.context.fillRect(x, y, width, height);
  }

  dot(x, y, radius, isRing) {
    this.context.beginPath();
    this.context.arc(x, y, radius, 0, 2 * Math.PI);
    if (isRing) this.context.arc(x, y, radius - 1.75, 2 * Math.PI, 0, true);
    this.context.fill();
  }

  area(points) {
    this.#trace(points);
    this.context.fill();
  }

  line(points, name, { width = 1, dashed = false } = {}) {
    this.fill(name).#trace(points);
    Object.assign(this.context, { strokeStyle: colour(name), lineWidth: width, lineJoin: "round" });
    this.context.setLineDash(dashed ? [4, 4] : []);
    this.context.stroke();
  }

  /** The mark of the selection. */
  outline(x, y, width, height) {
    const [right, bottom] = [x + width, y + height];
    this.line([[x, y], [right, y], [right, bottom], [x, bottom], [x, y]], "text", { width: 2 });
  }

  measure(text) {
    return this.context.measureText(text).width;
  }

  /** Text that is wider than `room` loses its end. */
  text(text, x, y, align = "left", room = Infinity) {
    const width = this.measure(text);
    if (width > room) {
      const kept = Math.floor((text.length * room) / width) - 2;
      if (kept < 2) return;
      text = `${[...text].slice(0, kept).join("")}…`;
    }
    this.context.textAlign = align;
    this.context.fillText(text, x, y, Math.min(room, width + 1));
  }

  #trace(points) {
    this.context.beginPath();
    for (const [x, y] of points) this.context.lineTo(x, y);
  }
}
