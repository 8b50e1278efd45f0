/** What a user of the page can do about the package's errors. */

import { type ErrorKind, KernscopeError } from "../kernscope.js";
import { Failure } from "./failure.js";
import type { ChosenModel } from "./file-set.js";
import type { Operations } from "./protocol.js";

const BY_KIND: Partial<Record<ErrorKind, string>> = {
  "no-device": "Kernscope's command and its Python package need no browser.",
  device: "The browser lost the GPU, as it does when a driver resets or a kernel runs too long. Try again, with smaller inputs if you can.",
  "out-of-memory": "Choose smaller inputs or a quantised model, and close other tabs that use the GPU.",
  io: "Check the connection, or choose the file again if it has changed.",
  unsupported: "Kernscope cannot run this model here. Another export of it may work.",
};
const BAD_MODEL = "Choose a whole ONNX file. If it was downloaded or cloned, get it again.";
const BAD_INPUTS = "Change the sizes of the inputs, or choose a file of real ones that suit the model.";
const BUG = "Try again. If this comes back, it is a bug in Kernscope.";

export function explain(error: unknown, operation: keyof Operations): Failure {
  if (error instanceof Failure) return error;
  // A file that has changed on the disk since it was chosen can no longer be read.
  if (error instanceof DOMException) return new Failure(error.message, BY_KIND.io!);
  if (!(error instanceof KernscopeError)) return new Failure(String(error), BUG);
  if (error.kind === "invalid") return new Failure(error.message, operation === "open" ? BAD_MODEL : BAD_INPUTS);
  return new Failure(error.message, BY_KIND[error.kind] ?? BUG);
}

export function missingData(model: ChosenModel, location: string): Failure {
  const message = `The model keeps its weights in '${location}', which`;
  if (model.repository) return new Failure(`${message} the repository lacks.`, "Choose another file of the repository.");
  const missing = location.replace(/^(\.\/)+/, "").includes("/") ? "the folder that it is in" : "that file";
  return new Failure(`${message} is missing.`, `Drop or choose ${missing} too. The model stays selected.`, { lacksData: true });
}

export function sizesAgainstFile(file: File): Failure {
  const advice = "Empty the fields that you edited, or remove the file to have inputs of those sizes made up.";
  return new Failure(`The edited sizes do not suit ${file.name}, whose inputs have sizes of their own.`, advice);
}
