/** The calls of the library that all eager ops are made of. They cross as JSON to bindings/src/eager/primitive.rs. */

import type { DataType } from "./values.js";

/** How a filter or a pooling window moves along the height and the width. */
export interface WindowSettings {
  stride: number[];
  dilation: number[];
  before: number[];
  after: number[];
  /** What a transposed convolution adds at the end of its result. */
  extra?: number[];
}

export type Reduction = "sum" | "prod" | "mean" | "max" | "min";

/** The settings of one call of a user's op. */
export type KernelAttributes = Record<string, number | string | boolean | readonly number[]>;

export type Primitive =
  | { op: "unary"; name: string }
  /** With a `number`, that is the right operand. */
  | { op: "binary"; name: string; number?: number }
  | { op: "select" | "matMul" }
  | { op: "cast"; dtype: DataType }
  | { op: "softmax" | "argMax" | "argMin" | "cumsum" | "concat" | "gather"; axis: number }
  | { op: "reduce"; reduction: Reduction; axes: number[]; keepDims: boolean }
  | { op: "topK"; k: number }
  | { op: "reshape" | "broadcast"; shape: readonly number[] }
  | { op: "permute"; order: readonly number[] }
  | { op: "slice"; axis: number; start: number; end: number; step: number }
  | { op: "conv" | "convTranspose"; window: WindowSettings }
  | { op: "maxPool" | "avgPool"; size: number[]; window: WindowSettings }
  | { op: "custom"; definition: number; attributes: KernelAttributes };

const VIEWS = new Set(["reshape", "broadcast", "permute", "slice"]);

/** Whether the result shares the memory of the input. */
export function isView({ op }: Primitive): boolean {
  return VIEWS.has(op);
}
