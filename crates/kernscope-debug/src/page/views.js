// @ts-check
// A check has two sets of figures: those of the real plan, and those of each node run alone.

import { button, h } from "../parts/elements.js";
import { useRows } from "../parts/state.js";

/** The rows of one set of figures, and the element with its sections. @typedef {{rows: object[], element: HTMLElement}} FiguresView */

/**
 * The plan's sections, after a button that replaces them with the nodes' and back. Those are made when first shown.
 * @param {FiguresView} plan
 * @param {() => FiguresView} makeNodes
 * @returns {HTMLElement[]}
 */
export function switchableViews(plan, makeNodes) {
  /** @type {FiguresView | undefined} */
  let nodes;
  let shown = plan;
  const caption = h("span.muted", { role: "status" });
  const describe = () => {
    caption.textContent = `The figures are those of ${shown === plan ? "the real plan, with its fusions" : "each node, run alone"}.`;
    flip.textContent = shown === plan ? "Show node by node" : "Show the plan";
  };
  const showOther = () => {
    nodes ??= makeNodes();
    const other = shown === plan ? nodes : plan;
    shown.element.replaceWith(other.element);
    shown = other;
    useRows(shown.rows);
    describe();
  };
  const flip = button("", showOther, undefined);
  describe();
  return [h("p.switch", flip, caption), plan.element];
}
