// @ts-check
// Makes each jump within the page an entry of the browser's history, so that Back undoes it.

import { on, search, select, state } from "./state.js";

/** Starts to record jumps. The browser restores the scrolling, and this the search, the selection and the focus. */
export function followHistory() {
  /** @type {Map<string, {shown: typeof state, focused: Element | null}>} */
  const places = new Map();

  // Entries outlive a reload and `places` does not, so the keys of two loads must differ.
  let entries = 0;
  const newKey = () => `${performance.timeOrigin} ${entries++}`;
  let currentKey = newKey();
  history.replaceState(currentKey, "");

  const savePlace = () => places.set(currentKey, { shown: { ...state }, focused: document.activeElement });

  on("jump", () => {
    savePlace();
    currentKey = newKey();
    history.pushState(currentKey, "");
  });

  addEventListener("popstate", (event) => {
    savePlace();
    // An address that the reader edits makes an entry that has no key yet.
    currentKey = event.state ?? newKey();
    history.replaceState(currentKey, "");

    const place = places.get(currentKey);
    // A page that has switched to other rows cannot select the earlier ones.
    if (place?.shown.rows !== state.rows) return;
    search(place.shown.query, place.shown.group);
    select(place.shown.selected);
    if (place.focused instanceof HTMLElement) place.focused.focus({ preventScroll: true });
  });
}
