/** The element types, by onnxruntime-web's names, and the arrays that hold them. */

/// <reference lib="esnext.float16" preserve="true" />

import { KernscopeError } from "./errors.js";

export interface TensorDataByType {
  /** A `Float16Array` where the browser has one, and otherwise the bits. */
  float16: Float16Array | Uint16Array;
  /** The bits. */
  bfloat16: Uint16Array;
  float32: Float32Array;
  float64: Float64Array;
  int8: Int8Array;
  int16: Int16Array;
  int32: Int32Array;
  int64: BigInt64Array;
  uint8: Uint8Array;
  uint16: Uint16Array;
  uint32: Uint32Array;
  uint64: BigUint64Array;
  bool: Uint8Array;
}

export type TensorType = keyof TensorDataByType;
export type TensorData = TensorDataByType[TensorType];
export type PlainValues = readonly (number | bigint | boolean)[];

interface ArrayClass {
  new (buffer: ArrayBufferLike, byteOffset: number, length: number): TensorData;
  from(values: never[]): TensorData;
  readonly BYTES_PER_ELEMENT: number;
  readonly name: string;
}

/** Where several types share a class, the first is the one that an array of it has by default. */
const ARRAY_CLASSES = new Map<string, ArrayClass>([
  ["float32", Float32Array],
  ["float64", Float64Array],
  ["int8", Int8Array],
  ["int16", Int16Array],
  ["int32", Int32Array],
  ["int64", BigInt64Array],
  ["uint8", Uint8Array],
  ["uint16", Uint16Array],
  ["uint32", Uint32Array],
  ["uint64", BigUint64Array],
  ["bool", Uint8Array],
  ["float16", globalThis.Float16Array ?? Uint16Array],
  ["bfloat16", Uint16Array],
]);

export function arrayClass(type: string): ArrayClass {
  const found = ARRAY_CLASSES.get(type);
  if (found) return found;
  const types = [...ARRAY_CLASSES.keys()].join(", ");
  throw new KernscopeError("unsupported", `Kernscope has no tensors of type '${type}'. It has ${types}.`);
}

/** An array's class by name, since one from another frame is no instance of this frame's class. */
function className(data: unknown): string {
  return Object.prototype.toString.call(data).slice("[object ".length, -1);
}

/** The type of a tensor that is given only its data. */
export function typeOf(data: unknown): TensorType {
  if (Array.isArray(data) && typeof data[0] === "boolean") return "bool";
  if (className(data) === "Uint8ClampedArray") return "uint8";
  for (const [type, { name }] of ARRAY_CLASSES) {
    if (className(data) === name) return type as TensorType;
  }
  throw new KernscopeError("invalid", "Give a tensor a typed array, or else its type first, as in new Tensor('float32', [1, 2]).");
}

/** The elements in the type's own kind of array. A typed array is shared, not copied. */
export function toTypedArray(type: TensorType, data: unknown): TensorData {
  const Elements = arrayClass(type);
  if (Array.isArray(data)) {
    if (Elements === Uint16Array && type !== "uint16") {
      throw new KernscopeError("invalid", `Give the bits of a ${type} tensor in a Uint16Array.`);
    }
    const convert = type === "int64" || type === "uint64" ? BigInt : type === "bool" ? Boolean : Number;
    return Elements.from(data.map((value) => convert(value)) as never[]);
  }
  const given = className(data);
  if (given === Elements.name) return data as TensorData;
  const hasSameBits = (type === "float16" && given === "Uint16Array") || (type === "uint8" && given === "Uint8ClampedArray");
  if (hasSameBits) return fromBytes(type, bytesOf(data as ArrayBufferView));
  throw new KernscopeError("invalid", `A ${type} tensor takes a ${Elements.name} or an array, not a ${given}.`);
}

export function bytesOf(data: ArrayBufferView): Uint8Array {
  return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
}

export function fromBytes(type: string, bytes: Uint8Array): TensorData {
  const Elements = arrayClass(type);
  return new Elements(bytes.buffer, bytes.byteOffset, bytes.length / Elements.BYTES_PER_ELEMENT);
}

export function countElements(dims: readonly number[]): number {
  if (!Array.isArray(dims) || !dims.every((size) => Number.isSafeInteger(size) && size >= 0)) {
    throw new KernscopeError("invalid", `A tensor's dims are whole numbers from zero up, not [${String(dims)}].`);
  }
  return dims.reduce((product, size) => product * size, 1);
}
