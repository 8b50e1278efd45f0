/** Disposing of tensors: one by one, or all that a function made and does not return. */

import { invalid } from "./refusal.js";
import { EagerTensor } from "./tensor.js";

/** For each `tidy` that is running, outermost first, the tensors that it will dispose of. */
const scopes: EagerTensor[][] = [];
const kept = new WeakSet<EagerTensor>();

/** Hands a new tensor to the innermost `tidy`, if there is one. */
export function track(tensor: EagerTensor): EagerTensor {
  scopes.at(-1)?.push(tensor);
  return tensor;
}

/** The tensors in a value, at any depth of its arrays, maps, sets and objects. */
function tensorsIn(container: unknown): Set<EagerTensor> {
  const tensors = new Set<EagerTensor>();
  // A set's loop also visits what is added meanwhile, and nothing twice.
  const reached = new Set([container]);
  for (const value of reached) {
    if (value instanceof EagerTensor) {
      tensors.add(value);
    } else if (value instanceof Map || value instanceof Set) {
      for (const inner of value.values()) reached.add(inner);
    } else if (typeof value === "object" && value !== null && !ArrayBuffer.isView(value)) {
      for (const inner of Object.values(value)) reached.add(inner);
    }
  }
  return tensors;
}

/** Runs a function, and then disposes of the tensors that it made, but for those that it returns or keeps. */
export function tidy<T>(work: () => T): T;
export function tidy<T>(name: string, work: () => T): T;
export function tidy<T>(first: string | (() => T), second?: () => T): T {
  const work = typeof first === "string" ? second : first;
  if (typeof work !== "function") throw invalid("tidy takes a function.");
  const made: EagerTensor[] = [];
  let result: T | undefined;
  scopes.push(made);
  try {
    result = work();
    if (result instanceof Promise) throw invalid("tidy cannot wait for a promise. Return the tensors, and read them outside.");
    return result;
  } finally {
    scopes.pop();
    const returned = tensorsIn(result);
    for (const tensor of made) {
      if (returned.has(tensor)) track(tensor);
      else if (!kept.has(tensor)) tensor.dispose();
    }
  }
}

/** Exempts a tensor from every `tidy`. */
export function keep(tensor: EagerTensor): EagerTensor {
  if (!(tensor instanceof EagerTensor)) throw invalid("keep takes one tensor.");
  kept.add(tensor);
  return tensor;
}

/** Disposes of a tensor, or of all those in an array or an object. */
export function dispose(container: unknown): void {
  for (const tensor of tensorsIn(container)) tensor.dispose();
}
