/** What a check, a comparison or a reduction found. `docs/debugging.md` describes the tasks and all the fields. */

import { KernscopeError } from "./errors.js";
import { captureFeeds } from "./feeds.js";
import type { InputOptions } from "./inputs.js";
import type { Bindings } from "./native.js";
import { pure } from "./runtime.js";
import type { Feeds } from "./session-types.js";

interface DebugOptions extends InputOptions {
  /** Leaves out the findings in the nodes that these patterns select: names, operators, layers, modules or lines. */
  ignore?: string | readonly string[];
}

export interface CheckOptions extends DebugOptions {
  /** Ends after the real plan, unless one of its steps holds a NaN or an infinity. */
  quick?: boolean;
}

export interface CompareOptions extends DebugOptions {
  /** What is right: the CPU backend, the same model all in `f32`, or another runtime's tensors by their names in the model. */
  against?: "cpu" | "f32" | Feeds;
}

/** One thing that is wrong. */
export interface Finding {
  /** The name of the node, or of the input or the weight. */
  node: string;
  op: string;
  kind: "nan" | "inf" | "input" | "weight" | "mismatch" | "fusion" | "precision";
  message: string;
  layer: string;
  /** The nodes that show it: all those of a fused kernel, or the first reader of an input or a weight. */
  nodes: string[];
  /** The first element that is not finite, or the one that differs most. */
  index: number[] | null;
  reaches_output: boolean | null;
  [field: string]: unknown;
}

/** A diagnosis as it is saved. */
export interface SavedDiagnosis {
  version: number;
  command: "check" | "compare";
  device: string;
  /** In the order of execution. */
  findings: Finding[];
  /** The bad values that cannot affect an output. */
  harmless?: Finding[];
  /** The outputs or nodes that a comparison could not judge. */
  unjudged?: string[];
  notes: string[];
  /** The patterns of the nodes to keep in `f32`, if half precision breaks the model. */
  keep_f32: string[];
  [field: string]: unknown;
}

/** Has the fields of a saved diagnosis. `JSON.stringify` gives the file that the command's `--json` writes. */
export class Diagnosis implements SavedDiagnosis {
  declare version: number;
  declare command: SavedDiagnosis["command"];
  declare device: string;
  declare findings: Finding[];
  declare notes: string[];
  declare keep_f32: string[];
  harmless: Finding[] = [];
  unjudged: string[] = [];
  [field: string]: unknown;
  readonly #json: string;

  /** Takes the text of a saved diagnosis. */
  constructor(json: string) {
    this.#json = json;
    Object.assign(this, JSON.parse(json));
  }

  /** Whether there is no finding, and nothing was left unjudged. */
  get passed(): boolean {
    return this.findings.length === 0 && this.unjudged.length === 0;
  }

  toJSON(): SavedDiagnosis {
    return JSON.parse(this.#json) as SavedDiagnosis;
  }

  /** What the command prints. */
  toString(): string {
    return pure((native) => native.diagnosisText(this.#json));
  }

  /** The diagnosis's page, which needs no other file. */
  toHTML(): string {
    return pure((native) => native.diagnosisPage(this.#json));
  }
}

/** The smallest model that was found to show a finding. */
export interface Reproducer {
  /** The bytes of the reduced `.onnx` file. */
  model: Uint8Array<ArrayBuffer>;
  /** The model, its inputs, the right outputs and the note, by their paths in a folder of ONNX's test layout. */
  files: Record<string, Uint8Array<ArrayBuffer>>;
  /** The names of the nodes that are left. */
  nodes: string[];
  finding: Finding;
  /** The text of a bug report. */
  note: string;
}

/** The JSON of the bindings' `DebugRequest`, and the tensors to compare with. */
export function debugRequest(options: CheckOptions & CompareOptions): { json: string; saved: Bindings.NativeTensor[] } {
  const { ignore = [], quick = false, against } = options;
  const isSaved = typeof against === "object" && against !== null;
  const saved = isSaved ? captureFeeds(against, "reference") : [];
  if (![ignore].flat().every((pattern) => typeof pattern === "string")) {
    throw new KernscopeError("invalid", "`ignore` takes patterns as strings, with * and ? as wildcards.");
  }
  const request = { ignore: [ignore].flat(), quick: Boolean(quick), against: isSaved ? "saved" : against };
  return { json: JSON.stringify(request), saved };
}

/** The reproducer that the bindings have returned. */
export function reproducerOf([json, ...contents]: [string, ...Uint8Array<ArrayBuffer>[]]): Reproducer {
  const { paths, ...description } = JSON.parse(json) as Omit<Reproducer, "model" | "files"> & { paths: string[] };
  const files = Object.fromEntries(paths.map((path, index) => [path, contents[index]]));
  return { ...description, files, model: files["model.onnx"] };
}
