// Light and dark. The page follows the system until its button is pressed.

import { button } from "./elements.js";
import { announce } from "./state.js";

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const resolvedColours = new Map();

/** A colour of `theme.css` in a form that a canvas takes, which knows neither `var` nor `light-dark`. */
export function colour(name) {
  if (!resolvedColours.has(name)) {
    document.head.style.color = `var(--${name})`;
    resolvedColours.set(name, getComputedStyle(document.head).color);
  }
  return resolvedColours.get(name);
}

export function themeButton() {
  const { dataset } = document.documentElement;
  const changed = () => {
    resolvedColours.clear();
    announce("theme");
  };
  const toggle = () => {
    const isDark = dataset.theme ? dataset.theme === "dark" : systemIsDark.matches;
    dataset.theme = isDark ? "light" : "dark";
    changed();
  };
  systemIsDark.addEventListener("change", changed);
  return button("◐", toggle, "Switch between light and dark");
}
