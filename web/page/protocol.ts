/** The messages between the page and its worker. */

import type { DeviceInfo, Progress, ValueMetadata } from "../kernscope.js";
import type { ChosenModel } from "./file-set.js";

/** What the user has said of the inputs. The rest is made up. */
export interface InputSettings {
  dims: Record<string, number>;
  shapes: Record<string, number[]>;
  file: File | undefined;
}

/** The inputs that some settings lead to. */
export interface ResolvedInputs {
  shapes: Map<string, readonly number[]>;
  notices: string[];
}

/** A profile or a diagnosis, in each form in which it can be saved. */
export interface Report {
  json: string;
  page: string;
  trace?: string;
}

/** A new worker has no session, so every request brings its model. `id` tells whether that is the one in use. */
export type ModelRequest = ChosenModel & { id: number };

export interface Operations {
  describeDevice(): Promise<DeviceInfo>;
  open(model: ModelRequest): Promise<readonly ValueMetadata[]>;
  resolveInputs(model: ModelRequest, settings: InputSettings): Promise<ResolvedInputs>;
  profile(model: ModelRequest, settings: InputSettings): Promise<Report>;
  check(model: ModelRequest, settings: InputSettings): Promise<Report>;
}

export interface WorkerRequest {
  operation: keyof Operations;
  arguments: unknown[];
}

/** Requests are answered in order: each with any number of progress messages, and then a result or a failure. */
export type WorkerMessage =
  | { progress: Progress }
  | { result: unknown }
  | { failure: { message: string; advice: string; lacksData: boolean } };
