// @ts-check
// Where everything that is unfolded lies. Each open box is laid out alone, and is then one vertex of its parent.

import { clamp, smallest, sum } from "../parts/numbers.js";
import { layOut } from "./layout.js";

/** @import { Rectangle } from "../parts/labels.js" */
/** @import { Box, Wire } from "./box.js" */
/** @import { Stretch } from "./layout.js" */
/** @import { LayoutProblem } from "./ranks.js" */

/** @typedef {Rectangle & {box: Box}} PlacedBox */

/**
 * A wire as it is drawn. A loose one has no channel of its own, and passes behind whatever is in its way.
 * @typedef {{wire: Wire, stretches: Stretch[], isLoose: boolean, hasArrow: boolean}} Route
 */

/**
 * @typedef {object} Scene
 * @property {number} width
 * @property {number} height
 * @property {Map<Box, PlacedBox>} boxes In reading order, each before those inside it.
 * @property {Route[]} routes
 * @property {Route[]} drawnRoutes Those that are drawn even if they do not touch the selection.
 */

/**
 * A box's size and contents, measured from its own top left corner.
 * @typedef {object} Arrangement
 * @property {number} width
 * @property {number} height
 * @property {{box: Box, left: number, top: number, inner: Arrangement}[]} children
 * @property {Route[]} routes
 * @property {Map<Box, number>} entries Where each writer's edge crosses the top border.
 * @property {Map<Box, number>} exits Where each writer's edge crosses the bottom border.
 */

export const BOX_SIZE = { width: 248, slimWidth: 132, line: 26, twoLines: 44, threeLines: 66, header: 30, padding: 14 };
/** Where more edges than this cross a border, they share one vertex of the layout. */
const MAX_PORTS = 8;
/** An edge that comes from the side enters a box at least this far from its middle. */
const MIN_LEAN = 14;
/** More loose routes than this would hide the graph, and be slow to draw. */
const MAX_LOOSE_ROUTES = 150;

/**
 * @param {Box} root
 * @returns {Scene}
 */
export function composeScene(root) {
  const whole = arrange(root);
  /** @type {Scene} */
  const scene = { width: whole.width, height: whole.height, boxes: new Map(), routes: [], drawnRoutes: [] };
  /** @type {(arrangement: Arrangement, x: number, y: number) => void} */
  const add = ({ children, routes }, x, y) => {
    for (const route of routes) {
      const stretches = route.stretches.map((stretch) => shifted(stretch, x, y));
      scene.routes.push({ ...route, stretches });
    }
    for (const { box, left, top, inner } of children.toSorted((a, b) => a.top - b.top || a.left - b.left)) {
      scene.boxes.set(box, { box, left: x + left, top: y + top, right: x + left + inner.width, bottom: y + top + inner.height });
      add(inner, x + left, y + top);
    }
  };
  add(whole, 0, 0);
  scene.drawnRoutes = thinOut(scene.routes);
  return scene;
}

/**
 * One of each set of routes that coincide, as the many edges between two folded layers do, and few loose ones.
 * @param {Route[]} routes
 * @returns {Route[]}
 */
export function thinOut(routes) {
  const byEnds = Map.groupBy(routes, ({ stretches }) => {
    const last = stretches[stretches.length - 1];
    return [stretches[0].x, stretches[0].top, last.x, last.bottom].join();
  });
  const distinct = [...byEnds.values()].map(([first]) => first);
  const loose = distinct.filter((route) => route.isLoose);
  return [...distinct.filter((route) => !route.isLoose), ...loose.slice(0, MAX_LOOSE_ROUTES)];
}

/**
 * Whether a box is a node with no figures of its own: a view, or one of the nodes of a fused kernel.
 * @param {Box} box
 * @returns {boolean}
 */
export function isSlim(box) {
  return box.kind === "node" && box.rows.length === 0;
}

/**
 * @param {Stretch} stretch
 * @param {number} across
 * @param {number} down
 * @returns {Stretch}
 */
function shifted({ x, top, bottom }, across, down) {
  return { x: x + across, top: top + down, bottom: bottom + down };
}

/**
 * @param {Box} box
 * @returns {{width: number, height: number}}
 */
function foldedSize(box) {
  const { width, slimWidth, line, twoLines, threeLines } = BOX_SIZE;
  if (isSlim(box)) return { width: slimWidth, height: line };
  if (box.kind === "input" || box.kind === "output") {
    const characters = box.label.length + box.output.length;
    return { width: clamp(20 * Math.ceil(2 + characters / 3), slimWidth, width), height: line };
  }
  return { width, height: box.kind === "fused" ? threeLines : twoLines };
}

/**
 * @param {Box} box
 * @returns {Arrangement}
 */
function arrange(box) {
  if (!box.isOpen) return { ...foldedSize(box), children: [], routes: [], entries: new Map(), exits: new Map() };

  const inners = box.children.map(arrange);
  const { problem, entryPorts, exitPorts, linkOfWire } = stateProblem(box, inners);
  const layout = layOut(problem);

  const { padding, header } = BOX_SIZE;
  const width = Math.max(BOX_SIZE.width, layout.width + 2 * padding);
  const marginLeft = (width - layout.width) / 2 - layout.left;
  const marginTop = (box.parent ? header : 0) + (entryPorts.size > 0 ? 0 : padding);
  const height = marginTop + layout.height + (exitPorts.size > 0 ? 0 : padding);
  const columns = layout.vertices.map((stretch) => shifted(stretch, marginLeft, marginTop));
  const children = inners.map((inner, at) => {
    return { box: box.children[at], left: columns[at].x - inner.width / 2, top: columns[at].top, inner };
  });

  const routes = box.wires.map((wire, at) => {
    const [from, to] = problem.links[linkOfWire[at]];
    const channel = layout.channels[linkOfWire[at]];
    const middle = (channel ?? []).map((stretch) => shifted(stretch, marginLeft, marginTop));
    const first = { ...columns[from], top: 0 };
    const last = { ...columns[to], bottom: height };
    if (wire.from) {
      const { left, top, inner } = children[from];
      first.x = left + (inner.exits.get(wire.writer) ?? inner.width / 2);
      first.top = top + inner.height;
    }
    if (wire.to) {
      const { left, top, inner } = children[to];
      // An edge enters a folded box on the side that it comes from, so that two arrows do not coincide.
      const offset = (middle.at(-1) ?? first).x - last.x;
      const lean = clamp(clamp(offset, -MIN_LEAN, MIN_LEAN) + offset / 6, -0.4 * inner.width, 0.4 * inner.width);
      last.x = left + (inner.entries.get(wire.writer) ?? inner.width / 2 + lean);
      last.bottom = top;
    }
    return { wire, stretches: [first, ...middle, last], isLoose: !channel, hasArrow: wire.to?.isOpen === false };
  });

  return { width, height, children, routes, entries: straightenEntries(routes), exits: straightenExits(routes) };
}

/**
 * Nothing else is in the rank of the ports, so each can move to just above where its shortest wire goes on. An edge
 * then passes straight through the borders of several layers.
 * @param {Route[]} routes
 * @returns {Map<Box, number>} The ports, by writer.
 */
function straightenEntries(routes) {
  const entries = new Map();
  for (const [writer, ofWriter] of Map.groupBy(routes.filter(({ wire }) => !wire.from), ({ wire }) => wire.writer)) {
    const fewest = smallest(ofWriter.map(({ stretches }) => stretches.length));
    const shortest = ofWriter.filter(({ stretches }) => stretches.length === fewest);
    const x = sum(shortest.map(({ stretches }) => stretches[1].x)) / shortest.length;
    for (const { stretches } of ofWriter) stretches[0].x = x;
    entries.set(writer, x);
  }
  return entries;
}

/**
 * The same for the ports at the bottom, each of which has one wire.
 * @param {Route[]} routes
 * @returns {Map<Box, number>}
 */
function straightenExits(routes) {
  const exits = new Map();
  for (const { wire, stretches } of routes.filter(({ wire }) => !wire.to)) {
    const [before, port] = stretches.slice(-2);
    port.x = before.x;
    exits.set(wire.writer, port.x);
  }
  return exits;
}

/**
 * The children of an open box as vertices, followed by its ports, which are where edges cross its border.
 * @param {Box} box
 * @param {Arrangement[]} inners
 */
function stateProblem(box, inners) {
  /** @type {LayoutProblem} */
  const problem = { vertices: inners.map(({ width, height }) => ({ width, height })), links: [] };
  /** @type {(border: "top" | "bottom", wires: Wire[]) => Map<Box, number>} */
  const addPorts = (border, wires) => {
    const writers = [...new Set(wires.map((wire) => wire.writer))];
    const addPort = () => problem.vertices.push({ width: 1, height: 1, border }) - 1;
    const shared = writers.length > MAX_PORTS ? addPort() : undefined;
    return new Map(writers.map((writer) => [writer, shared ?? addPort()]));
  };
  const entryPorts = addPorts("top", box.wires.filter((wire) => !wire.from));
  const exitPorts = addPorts("bottom", box.wires.filter((wire) => !wire.to));

  const vertexOf = new Map(box.children.map((child, at) => [child, at]));
  /** @type {Map<string, number>} */
  const linkByEnds = new Map();
  const linkOfWire = box.wires.map(({ from, to, writer }) => {
    const ends = /** @type {[number, number]} */ ([
      from ? vertexOf.get(from) : entryPorts.get(writer),
      to ? vertexOf.get(to) : exitPorts.get(writer),
    ]);
    const link = linkByEnds.get(ends.join()) ?? problem.links.push(ends) - 1;
    linkByEnds.set(ends.join(), link);
    return link;
  });
  return { problem, entryPorts, exitPorts, linkOfWire };
}
