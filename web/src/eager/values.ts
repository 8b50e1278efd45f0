/** Shapes, element types, and the arrays in which values enter and leave eager tensors. */

import { invalid } from "./refusal.js";

export type DataType = "float32" | "int32" | "bool";

/** A tensor's elements in row-major order. A `bool` is a byte. */
export type TensorValues = Float32Array | Int32Array | Uint8Array;

type NumberArray =
  | TensorValues
  | Float64Array
  | Int8Array
  | Int16Array
  | Uint8ClampedArray
  | Uint16Array
  | Uint32Array;

/** What a tensor can be made of: a value, a typed array, or arrays of those, nested to any depth. */
export type NestedValues = number | boolean | NumberArray | readonly NestedValues[];

export type NestedNumbers = number | NestedNumbers[];

export interface TensorSpec {
  readonly shape: readonly number[];
  readonly dtype: DataType;
}

const ARRAYS = { float32: Float32Array, int32: Int32Array, bool: Uint8Array };

/** The values pass through WebAssembly's memory, where no array can be larger. */
const MAX_BYTES = 2 ** 31 - 1;

export function sizeOf(shape: readonly number[]): number {
  return shape.reduce((size, side) => size * side, 1);
}

export function bytesOf({ shape, dtype }: TensorSpec): number {
  return sizeOf(shape) * ARRAYS[dtype].BYTES_PER_ELEMENT;
}

export function describe({ shape, dtype }: TensorSpec): string {
  return `${dtype}[${shape.join(", ")}]`;
}

export function isDataType(name: string): name is DataType {
  return Object.hasOwn(ARRAYS, name);
}

export function checkDataType(dtype: string): asserts dtype is DataType {
  if (!isDataType(dtype)) throw invalid(`the dtype is "float32", "int32" or "bool", not "${dtype}"`);
}

export function checkShape(shape: readonly number[]): void {
  const isSize = (side: number) => Number.isInteger(side) && side >= 0;
  if (!Array.isArray(shape) || !shape.every(isSize)) {
    throw invalid(`a shape is an array of whole numbers, none of them negative, not ${JSON.stringify(shape)}`);
  }
  if (shape.some((side) => side > MAX_BYTES)) throw invalid(`the shape [${shape.join(", ")}] is too large`);
}

function allocate(spec: TensorSpec): TensorValues {
  checkShape(spec.shape);
  checkDataType(spec.dtype);
  if (bytesOf(spec) > MAX_BYTES) throw invalid(`${describe(spec)} is too large: a tensor from the host must be under 2 GiB`);
  return new ARRAYS[spec.dtype](sizeOf(spec.shape));
}

/** The values of a tensor in which `valueAt` gives each element by its index. */
export function generateValues({ shape, dtype }: TensorSpec, valueAt: (index: number) => number): TensorValues {
  const values = allocate({ shape, dtype });
  for (let index = 0; index < values.length; index++) {
    const value = valueAt(index);
    values[index] = dtype === "bool" ? Number(value !== 0) : value;
  }
  return values;
}

export function valuesOfBytes(bytes: Uint8Array, dtype: DataType): TensorValues {
  const Values = ARRAYS[dtype];
  return new Values(bytes.buffer as ArrayBuffer, bytes.byteOffset, bytes.length / Values.BYTES_PER_ELEMENT);
}

export function isList(values: NestedValues): values is NumberArray | readonly NestedValues[] {
  return Array.isArray(values) || (ArrayBuffer.isView(values) && !(values instanceof DataView));
}

/** The shape that the first entry at each depth has, and the type that TensorFlow.js would give the values. */
export function inferSpec(values: NestedValues): TensorSpec {
  const shape = [];
  let first: NestedValues | undefined = values;
  let dtype: DataType = "float32";
  while (first !== undefined && isList(first)) {
    if (first instanceof Int32Array || first instanceof Uint8Array || first instanceof Uint8ClampedArray) {
      dtype = "int32";
    }
    shape.push(first.length);
    first = first[0];
  }
  return { shape, dtype: typeof first === "boolean" ? "bool" : dtype };
}

/** A copy of nested values, which must have the given shape throughout. */
export function flattenValues(values: NestedValues, spec: TensorSpec): TensorValues {
  const flat = allocate(spec);
  let filled = 0;
  const visit = (entry: NestedValues, depth: number): void => {
    const length = spec.shape[depth];
    if (length === undefined) {
      if (typeof entry !== "number" && typeof entry !== "boolean") {
        throw invalid(`element ${filled} is ${describeEntry(entry)}, where a number or a boolean should be`);
      }
      flat[filled++] = spec.dtype === "bool" ? Number(Number(entry) !== 0) : Number(entry);
    } else if (!isList(entry) || entry.length !== length) {
      throw invalid(`the values are ragged: at depth ${depth} an array of ${length} is followed by ${describeEntry(entry)}`);
    } else if (isRowOfNumbers(entry) && depth === spec.shape.length - 1 && spec.dtype !== "bool") {
      flat.set(entry, filled);
      filled += length;
    } else {
      for (const inner of entry) visit(inner, depth + 1);
    }
  };
  visit(values, 0);
  return flat;
}

function isRowOfNumbers(entry: NumberArray | readonly NestedValues[]): entry is NumberArray {
  return ArrayBuffer.isView(entry) && typeof entry[0] === "number";
}

export function describeEntry(entry: NestedValues): string {
  if (isList(entry)) return `an array of ${entry.length}`;
  if (entry === null || entry === undefined) return String(entry);
  return `a value of the type ${typeof entry}`;
}

/** Flat values as arrays that nest as deep as the shape is long. */
export function nestValues(values: TensorValues, shape: readonly number[]): NestedNumbers {
  const [length, ...innerShape] = shape;
  if (length === undefined) return values[0];
  if (innerShape.length === 0) return Array.from(values);
  const innerSize = sizeOf(innerShape);
  const entry = (index: number) => values.subarray(index * innerSize, (index + 1) * innerSize);
  return Array.from({ length }, (_, index) => nestValues(entry(index), innerShape));
}
