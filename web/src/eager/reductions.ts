/** Ops along axes: reductions, running sums, the greatest elements and softmax. */

import { range } from "./creation.js";
import { apply, op } from "./dispatch.js";
import { abs, add, cast, equal, exp, log, sqrt, square, sub, where } from "./elementwise.js";
import { type Axes, type TensorArgument, asFloats, asNumbers, asTensor, axesOf, axisOf, lengthOf } from "./operands.js";
import type { Reduction } from "./primitive.js";
import { invalid } from "./refusal.js";
import * as shaping from "./shaping.js";
import type { EagerTensor } from "./tensor.js";
import { type DataType, describe } from "./values.js";

function reductionOp(reduction: Reduction, convert: (x: TensorArgument) => EagerTensor) {
  return op(reduction, (x: TensorArgument, axes?: Axes, keepDims: boolean = false) => {
    const tensor = convert(x);
    return apply({ op: "reduce", reduction, axes: axesOf(tensor, axes), keepDims: Boolean(keepDims) }, [tensor]);
  });
}

export const sum = reductionOp("sum", asNumbers);
export const prod = reductionOp("prod", asNumbers);
export const mean = reductionOp("mean", asFloats);
export const max = reductionOp("max", asNumbers);
export const min = reductionOp("min", asNumbers);

export const any = op("any", (x: TensorArgument, axes?: Axes, keepDims: boolean = false) => {
  return cast(sum(cast(x, "bool"), axes, keepDims), "bool");
});
export const all = op("all", (x: TensorArgument, axes?: Axes, keepDims: boolean = false) => {
  return cast(prod(cast(x, "bool"), axes, keepDims), "bool");
});

export const moments = op("moments", (x: TensorArgument, axes?: Axes, keepDims: boolean = false) => {
  const tensor = asFloats(x);
  const centre = mean(tensor, axes, true);
  const variance = mean(square(sub(tensor, centre)), axes, keepDims);
  return { mean: shaping.reshape(centre, variance.shape), variance };
});

type NormOrder = number | "euclidean" | "fro";

/** The norm of the vectors along one axis, of the matrices along two, or by default of all elements as one vector. */
export const norm = op("norm", (x: TensorArgument, order: NormOrder = "euclidean", axes?: Axes, keepDims: boolean = false) => {
  const tensor = asNumbers(x);
  const along = axesOf(tensor, axes);
  if (axes != null && along.length > 2) throw invalid(`it takes one axis or two, not ${along.length}`);
  const isOfMatrices = axes != null && along.length === 2;
  const euclideanOrder = isOfMatrices ? "fro" : 2;
  if (order === "euclidean" || order === euclideanOrder) return sqrt(sum(square(asFloats(tensor)), along, keepDims));
  if (order !== 1 && order !== Infinity && order !== -Infinity) {
    throw invalid(`ord is 1, ${JSON.stringify(euclideanOrder)}, "euclidean", Infinity or -Infinity, not ${order}`);
  }
  const extreme = order === -Infinity ? min : max;
  if (!isOfMatrices) return (order === 1 ? sum : extreme)(abs(tensor), along, keepDims);
  // The 1-norm of a matrix sums its columns, and the others sum its rows.
  const summedAxis = order === 1 ? along[0] : along[1];
  return extreme(sum(abs(tensor), summedAxis, true), along, keepDims);
});

function alongAxis(name: "argMax" | "argMin" | "cumsum" | "softmax", x: EagerTensor, axis: number): EagerTensor {
  return apply({ op: name, axis: axisOf(x, axis) }, [x]);
}

/** The position of the first greatest element along an axis, which by default is the first. */
export const argMax = op("argMax", (x: TensorArgument, axis: number = 0) => alongAxis("argMax", asNumbers(x), axis));
export const argMin = op("argMin", (x: TensorArgument, axis: number = 0) => alongAxis("argMin", asNumbers(x), axis));

/** The `k` greatest elements along the last axis, greatest first, and their positions. */
export const topk = op("topk", (x: TensorArgument, k: number = 1) => {
  const tensor = asNumbers(x);
  if (!Number.isInteger(k) || k < 0 || k > lengthOf(tensor, -1)) {
    throw invalid(`${describe(tensor)} has no ${k} greatest elements`);
  }
  const indices = apply({ op: "topK", k }, [tensor]);
  if (k === 0) return { values: shaping.slice(tensor, 0, indices.shape), indices };
  const rowStarts = range(0, tensor.size, lengthOf(tensor, -1), "int32");
  const startOfEach = shaping.reshape(rowStarts, tensor.shape.with(-1, 1));
  const positions = add(indices, startOfEach);
  return { values: shaping.gather(shaping.flatten(tensor), positions), indices };
});

export const cumsum = op(
  "cumsum",
  (x: TensorArgument, axis: number = 0, exclusive: boolean = false, reverse: boolean = false) => {
    const tensor = asNumbers(x);
    const inOrder = (entries: EagerTensor) => (reverse ? shaping.reverse(entries, axis) : entries);
    let entries = inOrder(tensor);
    if (exclusive) {
      const paddingOf = (_: number, at: number): [number, number] => [Number(at === axisOf(tensor, axis)), 0];
      entries = shaping.slice(shaping.pad(entries, tensor.shape.map(paddingOf)), 0, tensor.shape);
    }
    return inOrder(alongAxis("cumsum", entries, axis));
  },
);

export const softmax = op("softmax", (x: TensorArgument, axis: number = -1) => alongAxis("softmax", asFloats(x), axis));

export const logSoftmax = op("logSoftmax", (x: TensorArgument, axis: number = -1) => {
  const tensor = asFloats(x);
  const shifted = sub(tensor, max(tensor, axis, true));
  return sub(shifted, log(sum(exp(shifted), axis, true)));
});

/** Adds a last axis of `depth` entries, of which the one at each index is `on`. */
export const oneHot = op(
  "oneHot",
  (indices: TensorArgument, depth: number, on: number = 1, off: number = 0, dtype: DataType = "int32") => {
    if (!Number.isInteger(depth) || depth < 1) throw invalid(`the depth ${depth} is not a positive whole number`);
    const isOn = equal(shaping.expandDims(asTensor(indices, "int32"), -1), range(0, depth, 1, "int32"));
    return where(isOn, asTensor(on, dtype), asTensor(off, dtype));
  },
);
