// What surrounds the sections: the bar with the search at the top, and the selection at the bottom.

import { button, h } from "./elements.js";
import { whole } from "./format.js";
import { announce, on, openRows, search, select, state } from "./state.js";
import { themeButton } from "./theme.js";

/** `noun` is what the table's rows are. `total` may add a word on those that a search found. */
export function showPage({ title, subtitle, noun, total }, ...sections) {
  document.title = `${title} · Kernscope`;
  const main = h("main", h("header", h("h1", title), h("p.muted", subtitle)), sections);
  const link = (section) => h("a", { href: `#${section.id}` }, section.getAttribute("aria-label"));
  const links = h("nav", [...main.querySelectorAll("section[id]")].map(link));
  const top = h("header.top", h("strong", "Kernscope"), links, searchBox(noun, total), themeButton());
  document.body.append(top, main, statusBar());
}

function searchBox(noun, total) {
  const found = h("output");
  const group = h("button.button.group.clipped", { hidden: "", onclick: () => search(state.query, null) });
  const input = h("input", {
    type: "search",
    placeholder: `Search ${noun}  ( / )`,
    "aria-label": `Search ${noun}`,
    oninput: () => search(input.value),
    onkeydown: (event) => event.key === "Enter" && announce("open"),
  });
  on("search", () => {
    const rows = state.rows.filter((row) => !row.excluded);
    const parts = [`${whole(rows.length)} of ${whole(state.rows.length)}`, total?.(rows)];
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
  return [found, group, input];
}

/** A canvas tells a screen reader nothing, so this is also what speaks as the keys move through a chart. */
function statusBar() {
  const text = h("p.clipped", { role: "status" });
  const open = button("Show in the table", () => openRows(state.selected));
  const bar = h("footer.status", { hidden: "" }, text, open, button("×", () => select(null), "Clear the selection"));
  on("select", () => {
    const item = state.selected;
    bar.hidden = !item;
    if (!item) return;
    open.hidden = item.index === undefined && !item.rows;
    const stated = item.facts().filter(([, value]) => value);
    text.replaceChildren(h("strong", item.title), ...stated.flatMap(([name, value]) => [h("span.muted", ` · ${name} `), value]));
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    if (state.selected) select(null);
    else search("", null);
  });
  return bar;
}
