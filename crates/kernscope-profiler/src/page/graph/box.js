// @ts-check
// The boxes of a model's graph. They form a tree: layers hold layers and fused kernels, and those hold nodes.

import { counted } from "../parts/format.js";

/**
 * A node of the model, as a profile or a diagnosis saves it.
 * @typedef {object} SourceNode
 * @property {string} name
 * @property {string} op
 * @property {"folded" | "view" | "dead" | {ran: number[]}} fate
 * @property {string} [layer]
 * @property {string} [module]
 * @property {string} [location]
 * @property {string} [code]
 * @property {string[]} [inputs]
 * @property {string[]} [outputs]
 */

/** @typedef {[name: string, value: string | false | null | undefined]} Fact */

/**
 * Anything that can be selected. `state.js` tells more.
 * @typedef {object} Item
 * @property {string} title
 * @property {() => Fact[]} facts
 * @property {() => Row[]} [rows]
 * @property {Box} [box] Where the graph shows it.
 */

/**
 * A row of the page's table: a kernel, a step or a change. `output` is the type of its result.
 * @typedef {Item & {index: number, nodes: string[], output?: string, excluded?: boolean}} Row
 */

/**
 * The part of an edge that lies directly in one box, and joins two of its children or a child and its border.
 * @typedef {object} Wire
 * @property {Box | null} from The child that it leaves, or null if it comes from outside.
 * @property {Box | null} to The child that it enters, or null if it goes outside.
 * @property {Box} writer The node at which the edge starts.
 * @property {Box[]} readers The nodes that it leads to.
 */

export class Box {
  /** @type {Box | null} */
  parent = null;
  /** @type {Box[]} In the order of execution. */
  children = [];
  /** @type {Wire[]} */
  wires = [];
  /** @type {Row[]} The rows whose figures count for it. No row counts for two boxes side by side. */
  rows = [];
  /** @type {Row[]} The rows that do any of its work. */
  linkedRows = [];
  /** @type {Box[]} For a node, those whose results it reads. */
  writers = [];
  /** @type {Box[]} For a node, those that read its results. */
  readers = [];
  /** @type {SourceNode | undefined} */
  node;
  /** @type {Item | undefined} What selecting it selects. */
  item;
  /** Its second line. */
  caption = "";
  /** The path of the layer that it is in. */
  place = "";
  /** The type of its result, if that is known. */
  output = "";
  /** Its place in the order of execution. */
  position = 0;
  /** How many of the model's nodes it stands for. */
  nodeCount = 0;
  isOpen = false;

  /**
   * @param {"layer" | "range" | "fused" | "node" | "input" | "output"} kind A range is a part of a long layer.
   * @param {string} label Its first line.
   * @param {string} name What it is called away from the graph, where nothing surrounds it.
   */
  constructor(kind, label, name) {
    this.kind = kind;
    this.label = label;
    this.name = name;
  }

  /** Whether it is a layer, or a range of one. */
  get isLayer() {
    return this.kind === "layer" || this.kind === "range";
  }

  /** Whether it is a node that takes most of a kernel's time, unlike a norm or an activation that is fused with it. */
  get isMain() {
    return /MatMul|Gemm|Conv/.test(this.node?.op ?? "");
  }

  /** @param {Box[]} children */
  adopt(children) {
    this.children = children.toSorted((a, b) => a.position - b.position);
    this.position = this.children[this.children.length >> 1]?.position ?? 0;
    this.nodeCount = children.reduce((count, child) => count + child.nodeCount, 0);
    for (const child of children) child.parent = this;
  }

  /**
   * Adopts children as a layer does, which stands for all their rows.
   * @param {Box[]} children
   */
  enclose(children) {
    this.adopt(children);
    this.rows = this.children.flatMap((child) => child.rows);
    this.linkedRows = [...new Set(this.children.flatMap((child) => child.linkedRows))];
    if (this.nodeCount > 0) this.caption = counted(this.nodeCount, "node");
  }

  /** @returns {Box[]} The boxes from the root down to this one. */
  ancestry() {
    return [...(this.parent?.ancestry() ?? []), this];
  }

  /** @returns {Box[]} This box and all that are inside it. */
  subtree() {
    return [this, ...this.children.flatMap((child) => child.subtree())];
  }

  /**
   * @param {Box} other
   * @returns {boolean} Whether the other is this box, or inside it.
   */
  holds(other) {
    return other === this || (other.parent !== null && this.holds(other.parent));
  }

  /** @returns {Box} This box if it is drawn, and otherwise the folded one that hides it. */
  shown() {
    return this.ancestry().find((box) => !box.isOpen) ?? this;
  }

  unfoldAround() {
    for (const outer of this.parent?.ancestry() ?? []) outer.isOpen = true;
  }
}
