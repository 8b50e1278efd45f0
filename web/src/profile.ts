/** The profile of a model's runs. */

import type { InputOptions } from "./inputs.js";
import { pure } from "./runtime.js";

export interface ProfileOptions extends InputOptions {
  /** How long to warm up, and then to measure. The default is 1. */
  seconds?: number;
  /** The default is the session's name. */
  title?: string;
}

/** One kernel of a run. `docs/profiling.md` describes all the fields. */
export interface SavedKernel {
  name: string;
  op: string;
  time_ms?: number | null;
  [field: string]: unknown;
}

/** A profile as it is saved. `docs/profiling.md` describes all the fields. */
export interface SavedProfile {
  version: number;
  title: string;
  device: string;
  runs: number;
  wall_ms: number;
  kernels: SavedKernel[];
  warnings: { title: string; detail: string }[];
  [field: string]: unknown;
}

/** Has the fields of a saved profile. `JSON.stringify` gives a file that the command's `diff` reads. */
export class Profile implements SavedProfile {
  declare version: number;
  declare title: string;
  declare device: string;
  declare runs: number;
  declare wall_ms: number;
  declare kernels: SavedKernel[];
  declare warnings: SavedProfile["warnings"];
  [field: string]: unknown;
  readonly #json: string;

  /** Takes the text of a saved profile. */
  constructor(json: string) {
    this.#json = json;
    Object.assign(this, JSON.parse(json));
  }

  toJSON(): SavedProfile {
    return JSON.parse(this.#json) as SavedProfile;
  }

  /** The tables that the command prints. */
  toString(): string {
    return pure((native) => native.profileText(this.#json));
  }

  /** The profile's page, which needs no other file. */
  toHTML(): string {
    return pure((native) => native.profilePage(this.#json));
  }

  /** A trace for Perfetto or Chrome's DevTools. */
  toTrace(): string {
    return pure((native) => native.profileTrace(this.#json));
  }
}
