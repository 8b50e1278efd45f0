/** Profiles eager ops over many runs. The queue cannot call back into a script, so the library replays them. */

import type { CallOptions } from "../call-options.js";
import { Profile } from "../profile.js";
import { enter } from "../queue.js";
import type { Runtime } from "../runtime.js";
import { type QueuedCall, handlesOf, liveRuntime, watchers } from "./dispatch.js";
import { invalid } from "./refusal.js";
import { dispose, keep, tidy } from "./scopes.js";
import { clone } from "./shaping.js";
import type { EagerTensor } from "./tensor.js";

export interface BenchmarkOptions extends CallOptions {
  /** How long to warm up, and then to measure. The default is 1. */
  seconds?: number;
}

/** The primitives that a function called, as bindings/src/eager/replay.rs reads them. Tensors go by their ids. */
class Tape {
  readonly calls: object[] = [];
  /** The tensors that the calls read and do not make. These are clones, so the function may dispose of its own. */
  readonly given = new Map<number, EagerTensor>();
  readonly #computed = new Set<number>();
  #isCloning = false;

  record(work: () => unknown): void {
    const watcher = this.#add.bind(this);
    watchers.add(watcher);
    try {
      tidy(() => {
        if (work() instanceof Promise) throw invalid("benchmark cannot replay an async function. A session has its own profile.");
      });
    } finally {
      watchers.delete(watcher);
    }
  }

  #add({ primitive, inputs, outputs, line }: QueuedCall): void {
    if (primitive === undefined || this.#isCloning) return;
    this.#isCloning = true;
    for (const input of inputs) {
      if (!this.#computed.has(input.id) && !this.given.has(input.id)) this.given.set(input.id, keep(clone(input)));
    }
    this.#isCloning = false;
    for (const output of outputs) this.#computed.add(output.id);
    this.calls.push({ primitive, inputs: inputs.map(({ id }) => id), outputs: outputs.map(({ id }) => id), line });
  }
}

/**
 * Times each kernel of a function over many warm runs, which averages away the rounding of a browser's timestamps.
 *
 * The function is called once, within a `tidy`. Its ops are then replayed, without its uploads.
 */
export async function benchmark(work: () => unknown, options: BenchmarkOptions = {}): Promise<Profile> {
  const owner = liveRuntime();
  const tape = new Tape();
  let report: Promise<string>;
  try {
    tape.record(work);
    const callsJson = JSON.stringify(tape.calls);
    const ids = Uint32Array.from(tape.given.keys());
    const handles = handlesOf([...tape.given.values()]);
    const replay = async ({ native }: Runtime) => native.profileCalls(callsJson, ids, await handles(), options.seconds ?? 1);
    report = enter(replay, options, owner);
  } finally {
    dispose(tape.given);
  }
  return new Profile(await report);
}
