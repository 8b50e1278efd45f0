// @ts-check
// A page with two sets of figures, of which it shows one at a time.

import { button, h } from "./elements.js";
import { useRows } from "./state.js";

/** The rows of one set of figures, and the element with its sections. @typedef {{rows: object[], element: HTMLElement}} FiguresView */

/** What a set's figures are those of, and the text of the button that shows them. @typedef {{subject: string, action: string}} ViewNames */

/**
 * The first set's sections, after a button that replaces them with the second's and back. Those are made when first shown.
 * @param {FiguresView} first
 * @param {() => FiguresView} makeSecond
 * @param {[ViewNames, ViewNames]} names
 * @returns {HTMLElement[]}
 */
export function switchableViews(first, makeSecond, names) {
  /** @type {FiguresView | undefined} */
  let second;
  let shown = first;
  const caption = h("span.muted", { role: "status" });
  const describe = () => {
    const index = shown === first ? 0 : 1;
    caption.textContent = `The figures are those of ${names[index].subject}.`;
    flip.textContent = names[1 - index].action;
  };
  const showOther = () => {
    second ??= makeSecond();
    const other = shown === first ? second : first;
    shown.element.replaceWith(other.element);
    shown = other;
    useRows(shown.rows);
    describe();
  };
  const flip = button("", showOther, undefined);
  describe();
  return [h("p.switch", flip, caption), first.element];
}
