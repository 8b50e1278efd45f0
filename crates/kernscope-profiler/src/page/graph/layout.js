// @ts-check
// Lays out the children of one box. Dagre orders each rank, and chooses the coordinates.

import dagre from "@dagrejs/dagre";
import { largest, smallest, sum } from "../parts/numbers.js";
import { rankVertices } from "./ranks.js";

/** @import { LayoutProblem } from "./ranks.js" */

/** A vertical stretch of an edge. Curves join one to the next. @typedef {{x: number, top: number, bottom: number}} Stretch */

/**
 * @typedef {object} Layout
 * @property {number} left
 * @property {number} width
 * @property {number} height
 * @property {Stretch[]} vertices The middle of each vertex, with the top and the bottom of its rank.
 * @property {(Stretch[] | null)[]} channels For each link, its way through the ranks between its ends, if it has one.
 */

/** A link, with how many ranks it leads down. @typedef {{from: number, to: number, span: number}} RankedLink */

const SPACING = { nodesep: 18, edgesep: 14, ranksep: 28 };
/** Dagre's time goes by how many ranks its edges cross in all. Past this many, the longest get no channel. */
const MAX_CROSSED_RANKS = 1200;
/** Up to this many, it is cheap to try several of dagre's alignments. */
const MAX_CROSSED_RANKS_TO_RETRY = 250;

/** @type {Map<string, Layout>} A model repeats its layers, and folding one leaves the others as they were. */
const knownLayouts = new Map();

/**
 * @param {LayoutProblem} problem
 * @returns {Layout}
 */
export function layOut(problem) {
  const key = JSON.stringify(problem);
  const layout = knownLayouts.get(key) ?? straightestLayout(problem);
  knownLayouts.set(key, layout);
  return layout;
}

/**
 * By default dagre puts a vertex midway between its inputs, so each skip connection pushes the main path aside.
 * Aligning with the left or the right input keeps it straight, depending on the side that the skips are on.
 * @param {LayoutProblem} problem
 * @returns {Layout}
 */
function straightestLayout(problem) {
  const ranks = rankVertices(problem);
  const links = problem.links.map(([from, to]) => ({ from, to, span: ranks[to] - ranks[from] }));
  const carriers = chooseCarriers(links);
  const edges = [...new Set(carriers.values())];
  const shouldRetry = edges.some(({ span }) => span > 1) && sum(edges.map(({ span }) => span)) <= MAX_CROSSED_RANKS_TO_RETRY;

  /** @type {Alignment[]} */
  const alignments = shouldRetry ? [undefined, "UL", "UR"] : [undefined];
  const layouts = alignments.map((align) => runDagre(problem, links, carriers, align));
  const steps = links.filter(({ span }) => span === 1);
  const crookedness = (/** @type {Layout} */ { vertices }) => sum(steps.map(({ from, to }) => Math.abs(vertices[from].x - vertices[to].x)));
  return layouts.reduce((best, layout) => (crookedness(layout) < crookedness(best) ? layout : best));
}

/**
 * For each link that gets a channel, the one along which it runs. The longest link from a vertex is a trunk, from
 * which its other long ones branch. So a mask that thirty layers read is one line beside them, and not thirty.
 * @param {RankedLink[]} links
 * @returns {Map<RankedLink, RankedLink>}
 */
function chooseCarriers(links) {
  const shortestFirst = links.filter(({ span }) => span > 0).sort((a, b) => a.span - b.span);
  const trunks = new Map(shortestFirst.map((link) => [link.from, link]));
  // A vertex needs one edge of its own from above, or dagre would give it another rank.
  const anchors = new Map(shortestFirst.toReversed().map((link) => [link.to, link]));
  const isEdge = (/** @type {RankedLink} */ link) => link.span === 1 || trunks.get(link.from) === link || anchors.get(link.to) === link;

  /** @type {Map<RankedLink, RankedLink>} */
  const carriers = new Map();
  let crossed = 0;
  for (const link of shortestFirst.filter(isEdge)) {
    crossed += link.span;
    if (crossed <= MAX_CROSSED_RANKS) carriers.set(link, link);
  }
  for (const link of shortestFirst.filter((link) => !isEdge(link))) {
    const trunk = trunks.get(link.from);
    if (trunk && carriers.has(trunk)) carriers.set(link, trunk);
  }
  return carriers;
}

/** @typedef {"UL" | "UR" | undefined} Alignment */

/**
 * @param {LayoutProblem} problem
 * @param {RankedLink[]} links
 * @param {Map<RankedLink, RankedLink>} carriers
 * @param {Alignment} align
 * @returns {Layout}
 */
function runDagre(problem, links, carriers, align) {
  const graph = new dagre.graphlib.Graph();
  graph.setGraph({ ...SPACING, align });
  problem.vertices.forEach(({ width, height }, vertex) => graph.setNode(String(vertex), { width, height }));
  for (const { from, to, span } of carriers.values()) graph.setEdge(String(from), String(to), { minlen: span });
  dagre.layout(graph);

  /** @type {{x: number, y: number, height: number}[]} */
  const placed = problem.vertices.map((_, vertex) => graph.node(String(vertex)));
  /** @type {Map<number, number>} The height of each rank, by its middle. */
  const heights = new Map();
  for (const { y, height } of placed) heights.set(y, Math.max(height, heights.get(y) ?? 0));
  const throughRank = (/** @type {{x: number, y: number}} */ { x, y }) => {
    const half = (heights.get(y) ?? 0) / 2;
    return { x, top: y - half, bottom: y + half };
  };

  const channels = links.map((link) => {
    const carrier = carriers.get(link);
    if (!carrier) return null;
    /** @type {{x: number, y: number}[]} Between its ends, an edge has a point in each gap and each rank by turns. */
    const points = graph.edge(String(carrier.from), String(carrier.to)).points.slice(1, -1);
    return points.filter((_, index) => index % 2 === 1).slice(0, link.span - 1).map(throughRank);
  });
  // Dagre's own width leaves out the edges.
  const lanes = channels.flatMap((channel) => channel ?? []).map(({ x }) => x);
  const left = Math.min(0, smallest(lanes));
  const right = Math.max(graph.graph().width, largest(lanes));
  return { left, width: right - left, height: graph.graph().height, vertices: placed.map(throughRank), channels };
}
