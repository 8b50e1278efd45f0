// A sortable table whose rows open. Only the rows in view exist, so its length costs nothing.

import { empty, h } from "./elements.js";
import { bisect, clamp } from "./numbers.js";
import { on, select, state } from "./state.js";

/** In a narrow window a row has a second line, for its source. `table.css` has the same width. */
const NARROW = matchMedia("(max-width: 760px)");
const rowHeight = () => (NARROW.matches ? 46 : 30);
/** The share of the window's height that the table may take. */
const HEIGHT_SHARE = 0.76;
/** How far beyond the view rows are kept, in pixels. It covers one notch of a mouse's wheel. */
const MARGIN = 120;
const COLLATOR = new Intl.Collator("en", { numeric: true });

/**
 * Shows the rows of `state` that the search has left. `details(item)` gives the content of an open row.
 * A column has a `title`, its `classes` in `table.css`, `cell(item)`, and `key(item)` to sort by.
 */
export function table(label, columns, details) {
  return new Table(label, columns, details).elements;
}

class Table {
  /** The items in the order shown, and the top of each, followed by the bottom of the last. */
  #items = [];
  #tops = [];
  /** The row of each item in view. */
  #rows = new Map();
  /** The `element` and `height` of each open item's details. */
  #open = new Map();
  #sorting;
  #resizes = new ResizeObserver(() => this.#layOut());

  constructor(label, columns, details) {
    Object.assign(this, { columns, details, body: h("tbody"), nothing: empty("Nothing matches the search.") });
    this.headings = columns.map((column) => {
      const sort = h("button", { onclick: () => this.#sortBy(column) }, column.title);
      return h(`th.${column.classes}`, { scope: "col" }, sort);
    });
    const attributes = {
      role: "treegrid",
      tabindex: 0,
      "aria-label": label,
      style: `max-height: ${100 * HEIGHT_SHARE}vh`,
      onscroll: () => this.#render(),
      onkeydown: (event) => this.#press(event),
    };
    this.table = h("table", attributes, h("thead", h("tr", this.headings)), this.body);
    this.elements = [this.table, this.nothing];

    addEventListener("resize", () => this.#render());
    NARROW.addEventListener("change", () => this.#layOut());
    on("filter", () => this.#arrange());
    on("select", () => this.#render());
    on("open", (item) => this.table.isConnected && this.#reveal(item));
    this.#sortBy(columns[0]);
  }

  /** Numbers start with the largest, since that is what one looks for. */
  #sortBy(column) {
    const firstSign = /number|share/.test(column.classes) ? -1 : 1;
    const sign = this.#sorting?.column === column ? -this.#sorting.sign : firstSign;
    // Comparing texts is slow, and many rows share theirs. Rows with no key come last in either direction.
    const groups = Map.groupBy(state.rows, (item) => column.key(item) ?? null);
    const keys = [...groups.keys()].filter((key) => key !== null);
    keys.sort(typeof keys[0] === "string" ? (a, b) => sign * COLLATOR.compare(a, b) : (a, b) => sign * (a - b));
    const items = [...keys, null].flatMap((key) => groups.get(key) ?? []);
    this.#sorting = { column, sign, items };
    for (const heading of this.headings) heading.removeAttribute("aria-sort");
    this.headings[this.columns.indexOf(column)].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    this.#arrange();
  }

  #arrange() {
    this.#items = this.#sorting.items.filter((item) => !item.excluded);
    this.nothing.hidden = this.#items.length > 0;
    this.table.setAttribute("aria-rowcount", this.#items.length + 1);
    this.table.scrollTop = 0;
    this.#keepFocusOutside(this.body);
    this.body.replaceChildren();
    this.#layOut();
  }

  /** An element that is removed while it has the focus would leave the focus nowhere. */
  #keepFocusOutside(leaving) {
    if (leaving.contains(document.activeElement)) this.table.focus({ preventScroll: true });
  }

  #layOut() {
    const height = rowHeight();
    this.table.style.setProperty("--row-height", `${height}px`);
    for (const open of this.#open.values()) open.height = open.element.offsetHeight || open.height;
    let bottom = 0;
    this.#tops = [bottom];
    for (const item of this.#items) {
      bottom += height + (this.#open.get(item)?.height ?? 0);
      this.#tops.push(bottom);
    }
    this.body.style.height = `${bottom}px`;
    this.#render();
  }

  #render() {
    const { scrollTop } = this.table;
    const first = Math.max(0, bisect(this.#tops, (top) => top > scrollTop - MARGIN) - 1);
    const end = bisect(this.#tops, (top) => top > scrollTop + HEIGHT_SHARE * innerHeight + MARGIN);
    const inView = this.#items.slice(first, end);
    this.#rows = new Map(inView.map((item) => [item, this.#rows.get(item) ?? this.#row(item)]));

    const wanted = inView.flatMap((item, offset) => {
      const row = this.#rows.get(item);
      row.setAttribute("aria-rowindex", first + offset + 2);
      row.setAttribute("aria-selected", item === state.selected);
      row.setAttribute("aria-expanded", this.#open.has(item));
      return this.#open.has(item) ? [row, this.#open.get(item).element] : [row];
    });
    // Rows that stay are not moved, which would take the focus and the scrolling from their details.
    for (const row of [...this.body.children].filter((row) => !wanted.includes(row))) {
      this.#keepFocusOutside(row);
      row.remove();
    }
    wanted.forEach((row, at) => this.body.children[at] === row || this.body.insertBefore(row, this.body.children[at] ?? null));
    this.body.style.paddingTop = `${this.#tops[first]}px`;
    this.table.setAttribute("aria-activedescendant", this.#rows.get(state.selected)?.id ?? "");
  }

  #row(item) {
    const onclick = () => {
      select(item);
      this.#setOpen(item, !this.#open.has(item));
      this.#showDetails(item);
    };
    const cells = this.columns.map((column) => h(`td.${column.classes}`, column.cell(item)));
    return h("tr", { id: `row-${item.index}`, onclick }, cells);
  }

  #setOpen(item, isOpen) {
    if (isOpen === this.#open.has(item)) return;
    if (isOpen) {
      const element = h("tr.details", h("td", this.details(item)));
      this.#open.set(item, { element, height: 0 });
      this.#resizes.observe(element);
    } else {
      this.#resizes.unobserve(this.#open.get(item).element);
      this.#open.delete(item);
    }
    this.#render();
    this.#layOut();
  }

  /** Scrolls the table and the page to as much of an open row's details as fits with the row itself. */
  #showDetails(item) {
    const details = this.#open.get(item)?.element;
    if (!details) return;
    const at = this.#items.indexOf(item);
    const room = this.table.clientHeight - this.table.tHead.offsetHeight;
    this.table.scrollTop = Math.min(this.#tops[at], Math.max(this.table.scrollTop, this.#tops[at + 1] - room));
    this.#render();
    const isWhole = this.#tops[at + 1] - this.#tops[at] <= room;
    (isWhole ? details : this.table).scrollIntoView({ block: "nearest" });
    this.#rows.get(item).scrollIntoView({ block: "nearest" });
  }

  #reveal(item) {
    if (item) {
      const top = this.#tops[this.#items.indexOf(item)];
      // Details have no height until they have been in view, and the last rows need it to reach the top.
      this.table.scrollTop = top;
      this.#setOpen(item, true);
      this.table.scrollTop = top;
      this.#render();
    }
    this.table.closest("section").scrollIntoView();
    this.table.focus({ preventScroll: true });
  }

  #press(event) {
    if (event.key === "ArrowDown" && this.table.tHead.contains(event.target) && this.#items.length > 0) {
      event.preventDefault();
      this.table.focus({ preventScroll: true });
      this.#moveTo(0);
    }
    if (event.target !== this.table || this.#items.length === 0 || event.altKey) return;
    const at = this.#items.indexOf(state.selected);
    const page = Math.floor(this.table.clientHeight / rowHeight()) - 2;
    const step = { ArrowUp: -1, ArrowDown: 1, PageUp: -page, PageDown: page, Home: -Infinity, End: Infinity }[event.key];
    const toggled = !this.#open.has(state.selected);
    const isOpen = { Enter: toggled, " ": toggled, ArrowRight: true, ArrowLeft: false }[event.key];
    if (step !== undefined) this.#moveTo(clamp(at + step, 0, this.#items.length - 1));
    else if (isOpen !== undefined && at >= 0) this.#setOpen(state.selected, isOpen);
    else return;
    if (isOpen) this.#showDetails(state.selected);
    event.preventDefault();
  }

  #moveTo(at) {
    const top = this.#tops[at];
    this.table.scrollTop = clamp(this.table.scrollTop, top + 2 * rowHeight() - this.table.clientHeight, top);
    select(this.#items[at]);
    this.#rows.get(state.selected).scrollIntoView({ block: "nearest" });
  }
}
