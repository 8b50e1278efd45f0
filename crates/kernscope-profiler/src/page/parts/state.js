// What all sections share: the selection and the search.
//
// An item is anything that can be pointed at. It has a `title`, and `facts()` gives its `[name, value]` pairs.
// A row is an item of the table, with an `index` and the `text` that a search looks in. A group is an item
// that stands for several, which `rows()` gives.

import { searchable } from "./shapes.js";

/**
 * `search` follows every search, and `filter` only one that changes which rows are left. `jump` comes before the
 * page moves: to a section, to the table, which is `open`, or to the graph, which is `locate`.
 */
const listeners = { select: [], search: [], filter: [], jump: [], open: [], locate: [], theme: [] };

export const state = { rows: [], selected: null, query: "", group: null };

export const on = (event, listener) => listeners[event].push(listener);
export const announce = (event, item) => listeners[event].forEach((listener) => listener(item));

/** `markFacts` are those of the mark by which a chart shows the item, such as the length of one of its bars. */
export function select(item, markFacts = []) {
  state.selected = item;
  announce("select", markFacts);
}

/** Marks as `excluded` each row that lacks one of the words, or is not in the group. */
export function search(query, group = state.group) {
  const words = searchable(query).split(/\s+/).filter(Boolean);
  const members = group && new Set(group.rows());
  let changed = false;
  for (const row of state.rows) {
    row.lowerCase ??= searchable(row.text);
    const excluded = members?.has(row) === false || !words.every((word) => row.lowerCase.includes(word));
    changed ||= excluded !== Boolean(row.excluded);
    row.excluded = excluded;
  }
  Object.assign(state, { query, group });
  announce("search");
  if (changed) announce("filter");
}

/** Makes these the rows that are searched and selected. The words of the search stay. */
export function useRows(rows) {
  state.rows = rows;
  select(null);
  search(state.query, null);
  announce("filter");
}

/** Goes to the graph, and there unfolds the layers around an item. */
export function showInGraph(item) {
  announce("jump");
  select(item);
  announce("locate", item);
}

/** Goes to the table, and there opens a row or leaves only a group's. */
export function openRows(item) {
  const rows = item.rows?.() ?? (item.index === undefined ? [] : [item]);
  if (rows.length > 0) announce("jump");
  if (rows.length === 1) {
    if (rows[0].excluded) search("", null);
    select(rows[0]);
    announce("open", rows[0]);
  } else if (rows.length > 1) {
    search("", item);
    announce("open");
  }
}
