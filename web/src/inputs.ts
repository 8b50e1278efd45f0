/** What a caller can say of the inputs that it does not give as tensors. */

import type { CallOptions } from "./call-options.js";
import { KernscopeError } from "./errors.js";
import type { Handle } from "./handle.js";
import type { Tensor } from "./tensor.js";

/** Steers the inputs that are made up. */
export interface InputOptions extends CallOptions {
  /** The sizes of named dimensions. */
  dims?: Record<string, number>;
  /** The whole shapes of inputs. */
  shapes?: Record<string, readonly number[]>;
  /** Every element of an input, or the elements along its last axis. */
  values?: Record<string, number | readonly number[]>;
  /** The text of the model's `config.json`. */
  config?: string;
  /** The text of its `preprocessor_config.json`. */
  preprocessorConfig?: string;
}

export interface MadeUpInputs {
  /** A tensor for every input, whether it was given or made up. */
  feeds: Record<string, Tensor>;
  /** What was made up or converted. */
  notices: string[];
}

/** A size has 32 bits in WebAssembly. */
const SIZE_LIMIT = 2 ** 32;

const isSize = (size: number) => Number.isInteger(size) && size >= 0 && size < SIZE_LIMIT;

/** Refuses the first entry of an option that is not what `expected` describes. */
function requireEach<T>(option: string, entries: Record<string, T> | undefined, isValid: (value: T) => boolean, expected: string): void {
  for (const [name, value] of Object.entries(entries ?? {})) {
    if (isValid(value)) continue;
    const given = Array.isArray(value) ? `[${value.join(", ")}]` : String(value);
    const type = typeof value === "number" || Array.isArray(value) ? "" : `the ${typeof value} `;
    throw new KernscopeError("invalid", `${option}: '${name}' must be ${expected}, not ${type}${given}.`);
  }
}

/** The JSON of the bindings' `InputRequest`. */
export function inputRequest(options: InputOptions, file?: { name: string; handle: Handle }): string {
  requireEach("dims", options.dims, isSize, "a whole number from 0 to 2^32 - 1");
  requireEach("shapes", options.shapes, (shape) => Array.isArray(shape) && shape.every(isSize), "a list of whole numbers from 0 to 2^32 - 1");
  requireEach("values", options.values, (value) => [value].flat().every(Number.isFinite), "a finite number or a list of them");
  const values = Object.entries(options.values ?? {}).map(([name, value]) => [name, [value].flat()]);
  return JSON.stringify({
    dims: options.dims ?? {},
    shapes: options.shapes ?? {},
    values: Object.fromEntries(values),
    config: options.config,
    preprocessorConfig: options.preprocessorConfig,
    file: file && [file.name, file.handle.id],
  });
}
