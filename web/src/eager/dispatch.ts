/**
 * The one way from an op to the library.
 *
 * The library may have to wait, as for a shader to compile, and an op must not. So an op asks only for the types of its
 * results, which also checks its inputs. It returns tensors of those types at once, and queues the work. An error of
 * that work is thrown by reading any tensor that depends on it.
 */

import { KernscopeError } from "../errors.js";
import { enter } from "../queue.js";
import { type Native, type Runtime, pure, running } from "../runtime.js";
import { type Primitive, isView } from "./primitive.js";
import { invalid } from "./refusal.js";
import { tidy, track } from "./scopes.js";
import { EagerTensor } from "./tensor.js";
import type { TensorSpec, TensorValues } from "./values.js";

/** A call that has just been queued. */
export interface QueuedCall {
  /** An upload has none. */
  primitive: Primitive | undefined;
  inputs: readonly EagerTensor[];
  outputs: readonly EagerTensor[];
  /** The file and line that called the op. */
  line: string | undefined;
  done: Promise<unknown>;
}

/** Each of these hears of every call. While there are any, ops find out where they were called from. */
export const watchers = new Set<(call: QueuedCall) => void>();

/** The op that the user called, while it runs. */
let outermostOp: { line: string | undefined } | undefined;

/** Makes an op of a function: what it made and does not return is freed, and its errors start with its name. */
export function op<Args extends unknown[], Result>(name: string, body: (...args: Args) => Result): (...args: Args) => Result {
  return function namedOp(...args) {
    return runAsOp(name, namedOp, () => body(...args));
  };
}

/** Does the work of an op. `entry` is the function that the user called. */
export function runAsOp<Result>(name: string, entry: object, work: () => Result): Result {
  if (outermostOp) return work();
  outermostOp = { line: watchers.size > 0 ? callerOf(entry) : undefined };
  try {
    return tidy(work);
  } catch (error) {
    throw withName(name, error);
  } finally {
    outermostOp = undefined;
  }
}

function withName(name: string, error: unknown): unknown {
  if (!(error instanceof KernscopeError) || error.kind === "device" || error.kind === "internal") return error;
  // The library's errors start with its own name for the op, which is often the same.
  const prefix = `${name}: `;
  const isNamed = error.message.toLowerCase().startsWith(prefix.toLowerCase());
  return new KernscopeError(error.kind, prefix + error.message.slice(isNamed ? prefix.length : 0));
}

/** The file and line from which a function that is running was called. */
function callerOf(callee: object): string | undefined {
  const trace: { stack?: string } = {};
  // Every browser that has JSPI has this too, but TypeScript does not declare it.
  (Error as unknown as { captureStackTrace(trace: object, below: object): void }).captureStackTrace(trace, callee);
  const [, file, line] = /([^\s(@?]+)(?:\?\S*)?:(\d+):\d+\)?$/m.exec(trace.stack ?? "") ?? [];
  return file && `${file}:${line}`;
}

export function liveRuntime(): Runtime {
  const runtime = running();
  if (runtime === undefined) throw invalid("there is no GPU device yet, or it was lost: `await ready()` first");
  return runtime;
}

/** Returns tensors of the given types at once, and queues the work that gives their handles. */
export function queueCall(
  specs: readonly TensorSpec[],
  work: (native: Native, runtime: Runtime) => Promise<ArrayLike<number>>,
  primitive?: Primitive,
  inputs: readonly EagerTensor[] = [],
): EagerTensor[] {
  const runtime = liveRuntime();
  const done = enter(({ native }) => work(native, runtime), {}, runtime);
  const viewed = primitive && isView(primitive) ? inputs[0] : undefined;
  const outputs = specs.map((spec, index) => {
    const handle = done.then((handles) => handles[index]);
    // A failure belongs to whoever reads the tensor, and is no unhandled rejection.
    handle.catch(() => undefined);
    return track(new EagerTensor(spec, { runtime, handle }, viewed));
  });
  for (const watcher of watchers) watcher({ primitive, inputs, outputs, line: outermostOp?.line, done });
  return outputs;
}

/** Takes tensors for a call that is queued now. The result gives their handles, from within that call. */
export function handlesOf(tensors: readonly EagerTensor[]): () => Promise<Uint32Array> {
  const handles = tensors.map((tensor) => EagerTensor.deviceValue(tensor).handle);
  return async () => Uint32Array.from(await Promise.all(handles));
}

export function applyForAll(primitive: Primitive, inputs: readonly EagerTensor[]): EagerTensor[] {
  const inputHandles = handlesOf(inputs);
  const primitiveJson = JSON.stringify(primitive);
  const inputsJson = JSON.stringify(inputs, ["shape", "dtype"]);
  const specs = JSON.parse(pure((native) => native.inferPrimitive(primitiveJson, inputsJson))) as TensorSpec[];
  const line = outermostOp?.line;
  const run = async (native: Native) => native.runPrimitive(primitiveJson, await inputHandles(), line);
  return queueCall(specs, run, primitive, inputs);
}

/** Applies a primitive that has one result. */
export function apply(primitive: Primitive, inputs: readonly EagerTensor[]): EagerTensor {
  return applyForAll(primitive, inputs)[0];
}

/** A tensor of values that nothing else may change. */
export function upload(values: TensorValues, spec: TensorSpec): EagerTensor {
  const onHost = { type: spec.dtype, dims: [...spec.shape], bytes: new Uint8Array(values.buffer) };
  return queueCall([spec], async (native) => [await native.toEagerTensor(onHost, spec.dtype)])[0];
}
