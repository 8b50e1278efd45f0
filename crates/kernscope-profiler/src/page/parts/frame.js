// What surrounds the sections: the bar with the search at the top, and the selection at the bottom.

import { button, h } from "./elements.js";
import { whole } from "./format.js";
import { followHistory } from "./history.js";
import { announce, on, openRows, search, select, showInGraph, state } from "./state.js";
import { themeButton } from "./theme.js";

/** `noun` is what the table's rows are. `total` may add a word on those that a search found. */
export function showPage({ title, subtitle, noun, total }, ...sections) {
  document.title = `${title} · Kernscope`;
  const main = h("main", h("header", h("h1", title), h("p.muted", subtitle)), sections);
  const link = (section) => h("a", { href: `#${section.id}`, onclick: followLink }, section.getAttribute("aria-label"));
  const links = h("nav", [...main.querySelectorAll("section[id]")].map(link));
  const top = h("header.top", h("strong", "Kernscope"), links, searchBox(noun, total), themeButton());
  const status = statusBar();
  document.body.append(top, main, status);
  publishHeight(top, "--top-height");
  publishHeight(status, "--status-height");
  followHistory();
}

/** In a notebook's frame an address is relative to the notebook, so following one would replace the page. */
function followLink(event) {
  event.preventDefault();
  const section = document.querySelector(event.currentTarget.getAttribute("href"));
  announce("jump");
  section.tabIndex = -1;
  section.focus({ preventScroll: true });
  section.scrollIntoView();
}

/** The bars wrap in a narrow window, and what is scrolled into view must stay clear of them. */
function publishHeight(bar, property) {
  const publish = () => document.documentElement.style.setProperty(property, `${bar.offsetHeight}px`);
  new ResizeObserver(publish).observe(bar);
  on("select", publish);
  on("search", publish);
}

function searchBox(noun, total) {
  const found = h("output");
  const group = h("button.button.group.clipped", { hidden: "", onclick: () => search(state.query, null) });
  const input = h("input", {
    type: "search",
    placeholder: `Search ${noun}  ( / )`,
    "aria-label": `Search ${noun}`,
    oninput: () => search(input.value),
    onkeydown: (event) => {
      if (event.key !== "Enter") return;
      announce("jump");
      announce("open");
    },
  });
  on("search", () => {
    const rows = state.rows.filter((row) => !row.excluded);
    const parts = [`${whole(rows.length)} of ${whole(state.rows.length)}`, total?.(rows)];
    // Only for the keyboard, since under a finger the field would bring up the one on the screen.
    if (!state.group && group.matches(":focus-visible")) input.focus({ preventScroll: true });
    group.hidden = !state.group;
    group.textContent = `× ${state.group?.title}`;
    found.value = state.query || state.group ? parts.filter(Boolean).join(" · ") : "";
    if (input.value !== state.query) input.value = state.query;
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === input) return;
    event.preventDefault();
    input.select();
  });
  return [h("div.found", found, group), input];
}

/** A canvas tells a screen reader nothing, so this is also what speaks as the keys move through a chart. */
function statusBar() {
  const text = h("p", { role: "status" });
  const open = button("Show in the table", () => openRows(state.selected));
  const locate = button("Show in the graph", () => showInGraph(state.selected));
  const clear = button("×", () => select(null), "Clear the selection");
  const bar = h("footer.status", { hidden: "" }, text, h("div.controls", locate, open, clear));
  // When the bar goes, the focus returns to where the selection was made.
  let origin;
  addEventListener("focusin", ({ target }) => (origin = target.closest?.("main [tabindex='0']") ?? origin));
  on("select", (markFacts) => {
    const item = state.selected;
    if (!item && bar.contains(document.activeElement)) {
      (origin?.isConnected ? origin : document.querySelector("table"))?.focus({ preventScroll: true });
    }
    bar.hidden = !item;
    if (!item) return;
    open.hidden = item.index === undefined && !item.rows;
    locate.hidden = !item.box;
    const stated = [...markFacts, ...item.facts()].filter(([, value]) => value);
    text.replaceChildren(h("strong", item.title), ...stated.flatMap(([name, value]) => [" ", h("span", h("span.muted", `${name} `), value)]));
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    if (state.selected) select(null);
    else search("", null);
  });
  return bar;
}
