/** Kernscope in a browser. `docs/browser.md` is the manual. */

import { env } from "./env.js";
import { InferenceSession } from "./session.js";
import { Tensor } from "./tensor.js";

export type { CallOptions, Progress } from "./call-options.js";
export { type CheckOptions, type CompareOptions, Diagnosis, type Finding, type Reproducer, type SavedDiagnosis } from "./diagnosis.js";
export * from "./eager/index.js";
export { type DeviceInfo, deviceInfo, env } from "./env.js";
export { type ErrorKind, KernscopeError } from "./errors.js";
export type { ExternalData, ExternalFile, FileSource } from "./external-files.js";
export type { Generation, GenerationSpeed, Token } from "./generation.js";
export type { InputOptions, MadeUpInputs } from "./inputs.js";
export { type GenerationOptions, LanguageModel, type LanguageModelOptions, type SamplingOptions, type SpeechOptions } from "./language-model.js";
export { Profile, type ProfileOptions, type SavedKernel, type SavedProfile } from "./profile.js";
export { InferenceSession } from "./session.js";
export type { Feeds, Fetches, OutputLocation, Outputs, RunOptions, SessionOptions, ValueMetadata } from "./session-types.js";
export { checkSupport } from "./support.js";
export { type DataLocation, Tensor, type TensorLike, type TypedTensor } from "./tensor.js";
export type { TensorData, TensorType } from "./tensor-types.js";
export type { Message, Prompt, PromptOptions } from "./tokenizer.js";

/** For `import ort from`, as programs for onnxruntime-web may have it. */
export default { InferenceSession, Tensor, env };
