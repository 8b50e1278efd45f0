/** What a caller can say of the inputs that it does not give as tensors. */

import type { CallOptions } from "./call-options.js";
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

/** The JSON of the bindings' `InputRequest`. */
export function inputRequest(options: InputOptions, file?: { name: string; handle: Handle }): string {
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
