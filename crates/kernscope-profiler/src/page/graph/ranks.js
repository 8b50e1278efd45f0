// @ts-check
// Gives each vertex of a layout its rank, which is its row from the top.

/**
 * A graph to lay out. Vertices go by their indices, which follow the order of execution.
 * @typedef {object} LayoutProblem
 * @property {{width: number, height: number, border?: "top" | "bottom"}[]} vertices One on a border is a port.
 * @property {[from: number, to: number][]} links No two are the same.
 */

/**
 * Ranks in which every link leads down, but for those that close a circle. Nodes form none, but their layers can.
 * @param {LayoutProblem} problem
 * @returns {number[]}
 */
export function rankVertices({ vertices, links }) {
  const above = vertices.map(() => /** @type {number[]} */ ([]));
  const below = vertices.map(() => /** @type {number[]} */ ([]));
  for (const [from, to] of links) {
    above[to].push(from);
    below[from].push(to);
  }

  const ranks = vertices.map(() => 0);
  const inner = [...vertices.keys()].filter((vertex) => !vertices[vertex].border);
  const waiting = new Set(inner);
  while (waiting.size > 0) {
    const candidates = [...waiting];
    const next = candidates.find((vertex) => !above[vertex].some((from) => waiting.has(from))) ?? candidates[0];
    ranks[next] = 1 + Math.max(0, ...above[next].map((from) => ranks[from]));
    waiting.delete(next);
  }

  const lowest = 1 + Math.max(...ranks);
  vertices.forEach(({ border }, vertex) => {
    if (border === "bottom") ranks[vertex] = lowest;
  });
  // What reads nothing, such as a view of a weight, goes just above its first reader.
  for (const vertex of inner.filter((vertex) => above[vertex].length === 0 && below[vertex].length > 0)) {
    ranks[vertex] = Math.min(...below[vertex].map((to) => ranks[to])) - 1;
  }
  return ranks;
}
