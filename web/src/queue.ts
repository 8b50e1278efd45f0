/**
 * The one way into the WebAssembly module, for all but its pure exports.
 *
 * A call is suspended while it waits for the GPU, and may then hold the library's locks. So calls run one at a time, in
 * the order in which they were made. Nothing in the queue awaits a user's code, so a callback may make calls too.
 */

import { type CallOptions, unlessAborted } from "./call-options.js";
import { type Runtime, ready } from "./runtime.js";

type Work<T> = (runtime: Runtime) => Promise<T>;

let lastCall: Promise<unknown> = Promise.resolve();
let openCalls = 0;

/** Each of these hears of every call that is queued, so that work which can wait may give way. */
export const queueWatchers = new Set<() => void>();

/**
 * Queues work, which must not itself await another queued call.
 *
 * Work on the objects of one instance names it as the `owner`, and fails if that has ended. Other work takes the
 * instance that is alive.
 */
export function enter<T>(work: Work<T>, options: CallOptions = {}, owner?: Runtime): Promise<T> {
  for (const watcher of queueWatchers) watcher();
  openCalls += 1;
  const result = lastCall.then(() => perform(work, options, owner)).finally(() => (openCalls -= 1));
  lastCall = result.catch(() => undefined);
  return unlessAborted(result, options.signal);
}

export function isIdle(): boolean {
  return openCalls === 0;
}

async function perform<T>(work: Work<T>, options: CallOptions, owner: Runtime | undefined): Promise<T> {
  const runtime = owner ?? (await ready());
  options.signal?.throwIfAborted();
  if (runtime.failure) throw runtime.failure;
  runtime.call = options;
  try {
    return await new Promise<T>((resolve, reject) => {
      runtime.rejectCall = reject;
      work(runtime).then(resolve, reject);
    });
  } catch (thrown) {
    throw runtime.explain(thrown);
  } finally {
    runtime.call = {};
    runtime.rejectCall = undefined;
  }
}
