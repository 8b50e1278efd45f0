/** The arguments and results of a session, as in onnxruntime-web. */

import type { CallOptions } from "./call-options.js";
import type { DownloadOptions } from "./download.js";
import type { ExternalData } from "./external-files.js";
import type { Tensor, TensorLike } from "./tensor.js";
import type { TensorType } from "./tensor-types.js";

export type Feeds = Readonly<Record<string, TensorLike>>;
export type Outputs = Record<string, Tensor>;

/** The outputs to return: their names, or for each name `null` or a tensor to fill. */
export type Fetches = readonly string[] | Readonly<Record<string, TensorLike | null>>;

export type OutputLocation = "cpu" | "cpu-pinned" | "gpu-buffer";

/** An axis is a size, a name, or `""` if it is open and has no name. A sequence is not a tensor. */
export type ValueMetadata =
  | { readonly name: string; readonly isTensor: true; readonly type: TensorType; readonly shape: readonly (number | string)[] }
  | { readonly name: string; readonly isTensor: false };

export interface SessionOptions extends DownloadOptions {
  externalData?: ExternalData;
  /** Where the outputs are returned: all of them, or each by its name. */
  preferredOutputLocation?: OutputLocation | Readonly<Record<string, OutputLocation>>;
  /** The sizes of named dimensions, for the metadata and for inputs that are made up. */
  freeDimensionOverrides?: Readonly<Record<string, number>>;
  /** What errors and reports call the model. The default is its file's name. */
  name?: string;
  /** `f16` rounds the operands of matmuls and convolutions, and `f32` widens every node of a half-precision model. */
  precision?: "f16" | "f32";
  /** Patterns for the nodes that run in `f32` in any case. */
  keepF32?: readonly string[];
  /** Further tensors to return as outputs. */
  keep?: readonly string[];
  /** onnxruntime-web's other options, such as `executionProviders`, are accepted and have no effect. */
  [option: string]: unknown;
}

export interface RunOptions extends CallOptions {
  /** onnxruntime-web's options are accepted and have no effect. */
  [option: string]: unknown;
}
