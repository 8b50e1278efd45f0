/** Turns the arguments of ops into tensors of the types that the library takes, and into axes. */

import { apply, upload } from "./dispatch.js";
import { invalid } from "./refusal.js";
import { EagerTensor } from "./tensor.js";
import type { DataType, NestedValues } from "./values.js";
import { checkShape, describe, describeEntry, flattenValues, inferSpec, isList, sizeOf } from "./values.js";

/** What an op takes: a tensor, or values to make one of. */
export type TensorArgument = EagerTensor | NestedValues;

export function fromValues(values: NestedValues, shape?: readonly number[], dtype?: DataType): EagerTensor {
  const inferred = inferSpec(values);
  const given = { shape: inferred.shape, dtype: dtype ?? inferred.dtype };
  const flat = flattenValues(values, given);
  if (shape == null) return upload(flat, given);

  checkShape(shape);
  if (sizeOf(shape) !== flat.length) {
    throw invalid(`the shape [${shape.join(", ")}] has ${sizeOf(shape)} elements, but there are ${flat.length} values`);
  }
  return upload(flat, { shape, dtype: given.dtype });
}

/** An op's argument as a tensor. One that is made here is freed when the op ends. */
export function asTensor(argument: TensorArgument, dtype?: DataType): EagerTensor {
  if (argument instanceof EagerTensor) return argument;
  if (typeof argument === "number" || typeof argument === "boolean" || isList(argument)) {
    return fromValues(argument, undefined, dtype);
  }
  const advice = "dims" in Object(argument) ? ". `fromSessionTensor` converts a session's tensor" : "";
  throw invalid(`it takes eager tensors, numbers or arrays, not ${describeEntry(argument)}${advice}`);
}

/** The tensor itself if it has the type, and otherwise a conversion of it. */
export function asType(x: EagerTensor, dtype: DataType): EagerTensor {
  return x.dtype === dtype ? x : apply({ op: "cast", dtype }, [x]);
}

export function asFloats(x: TensorArgument): EagerTensor {
  return asType(asTensor(x), "float32");
}

/** A tensor on which there is arithmetic, which `bool` lacks. */
export function asNumbers(x: TensorArgument): EagerTensor {
  const tensor = asTensor(x);
  return tensor.dtype === "bool" ? asType(tensor, "int32") : tensor;
}

/** Two tensors in the wider of their types, in the order `bool`, `int32`, `float32`. */
export function promoted(a: EagerTensor, b: EagerTensor): [EagerTensor, EagerTensor] {
  if (a.dtype === b.dtype) return [a, b];
  const dtype = a.dtype === "float32" || b.dtype === "float32" ? "float32" : "int32";
  return [asType(a, dtype), asType(b, dtype)];
}

/** The position of an axis, of which a negative one counts from the end. */
export function axisOf(x: EagerTensor, axis: number): number {
  if (!Number.isInteger(axis) || axis < -x.rank || axis >= x.rank) throw invalid(`${describe(x)} has no axis ${axis}`);
  return axis < 0 ? axis + x.rank : axis;
}

/** One axis, several, or by default all. */
export type Axes = number | readonly number[] | null;

export function axesOf(x: EagerTensor, axes?: Axes): number[] {
  if (axes == null) return [...x.shape.keys()];
  return [axes].flat().map((axis) => axisOf(x, axis));
}

export function lengthOf(x: EagerTensor, axis: number): number {
  return x.shape[axisOf(x, axis)];
}
