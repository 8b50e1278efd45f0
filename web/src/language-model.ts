/** A language model on the GPU, with its tokenizer, its chat template and its authors' defaults. */

import { type CallOptions, unlessAborted } from "./call-options.js";
import type { DownloadOptions } from "./download.js";
import { KernscopeError } from "./errors.js";
import { findExport } from "./export-files.js";
import { type CapturedFeeds, captureFeeds } from "./feeds.js";
import { Generation } from "./generation.js";
import { Handle } from "./handle.js";
import { LoadedModel } from "./loading.js";
import { ready } from "./runtime.js";
import type { SessionOptions } from "./session-types.js";
import type { TensorLike } from "./tensor.js";
import { type Prompt, type PromptOptions, Tokenizer, tokenizerModule } from "./tokenizer.js";

export interface LanguageModelOptions extends DownloadOptions, Pick<SessionOptions, "precision"> {
  /** Takes the files with this ending, such as `q4f16` for `model_q4f16.onnx`. */
  variant?: string;
}

/** Changes to the defaults of a model's `generation_config.json`. A temperature, top-k or top-p turns sampling on. */
export interface SamplingOptions extends Pick<CallOptions, "signal"> {
  /** Stops after this many new tokens. The default is the model's limit, or else 512. */
  maxTokens?: number;
  /** Always picks the likeliest token, whatever else is set. */
  greedy?: boolean;
  temperature?: number;
  topK?: number;
  topP?: number;
  repetitionPenalty?: number;
  /** Makes sampling repeatable. */
  seed?: number;
}

export type GenerationOptions = SamplingOptions & PromptOptions;

export interface SpeechOptions extends SamplingOptions {
  /** A code such as `fr`. By default Whisper detects the language. */
  language?: string;
  /** Translates into English. */
  translate?: boolean;
}

const COUNTS = ["maxTokens", "topK", "seed"] as const;
const REALS = ["temperature", "topP", "repetitionPenalty"] as const;

interface ModelParts {
  handle: Handle;
  /** The decoder comes first. */
  networks: LoadedModel[];
  tokenizer: Tokenizer;
  hasEncoder: boolean;
}

export class LanguageModel {
  // This is not `#private`, since frameworks reach models through proxies. They make none of a frozen object.
  private readonly parts: Readonly<ModelParts>;

  private constructor(parts: ModelParts) {
    this.parts = Object.freeze(parts);
  }

  /** Loads the export at the address of its folder or of one of its ONNX files, or at `hf:OWNER/REPO[@REVISION][/PATH]`. */
  static async create(source: string | URL, options: LanguageModelOptions = {}): Promise<LanguageModel> {
    const [runtime, { fileNames }] = await unlessAborted(Promise.all([ready(), tokenizerModule()]), options.signal);
    const files = await findExport(source, options.variant, fileNames(), options);
    const tokenizer = await Tokenizer.load(files.others, options);
    const networks: LoadedModel[] = [];
    try {
      for (const url of files.networks) networks.push(await LoadedModel.load(url, { ...options }));
      const sessions = Uint32Array.from(networks, (network) => network.handle.id);
      const handle = await networks[0].enter(
        [],
        async (native) => new Handle(runtime, await native.createLanguageModel(files.search, sessions), "language model"),
        untilAnyFails(networks, options),
      );
      return new LanguageModel({ handle, networks, tokenizer, hasEncoder: files.hasEncoder });
    } catch (error) {
      tokenizer.release();
      for (const network of networks) void network.release();
      throw error;
    }
  }

  /** The answer to a text, or to messages such as `{ role: "user", content: "Hello" }`. */
  generate(prompt: Prompt, options: GenerationOptions = {}): Generation {
    return this.generateBatch([prompt], options);
  }

  /** The answers to several prompts, which are decoded together. */
  generateBatch(prompts: readonly Prompt[], options: GenerationOptions = {}): Generation {
    if (!Array.isArray(prompts)) throw new KernscopeError("invalid", "generateBatch takes a list of prompts, and generate takes one.");
    const { tokenizer, hasEncoder } = this.parts;
    const encoded = prompts.map((prompt) => this.encode(prompt, options));
    const contexts = encoded.map((tokens, index) => (hasEncoder || tokenizer.isChat(prompts[index], options) ? [] : tokens));
    return this.start({ prompts: encoded }, [], contexts, options);
  }

  /** The text for an encoder's features, such as Whisper's `[1, mel bins, frames]`. */
  generateFromFeatures(features: TensorLike, options: SpeechOptions = {}): Generation {
    const { language, translate } = options;
    return this.start({ language, translate }, captureFeeds({ features }), [[]], options);
  }

  /** The tokens that the model is given for a prompt. */
  encode(prompt: Prompt, options: PromptOptions = {}): number[] {
    return this.parts.tokenizer.encode(prompt, options);
  }

  /** The text of tokens, without the special ones. */
  decode(tokens: Iterable<number>): string {
    return this.parts.tokenizer.decode(tokens);
  }

  /** Frees the model's memory, once the calls that are queued have ended. A generation that has started keeps its share. */
  async release(): Promise<void> {
    const { handle, networks, tokenizer } = this.parts;
    tokenizer.release();
    await handle.release();
    for (const network of networks) await network.release();
  }

  /** `contexts` has, for each sequence, the tokens whose text it continues. */
  private start(request: object, feeds: CapturedFeeds, contexts: number[][], options: SamplingOptions): Generation {
    const { handle: model, networks, tokenizer } = this.parts;
    const requestJson = JSON.stringify({ ...request, ...samplingRequest(options) });
    const callOptions = untilAnyFails(networks, options);
    const start = async () => {
      const id = model.id;
      const handle = await networks[0].enter(
        feeds,
        async (native, _, [features]) => new Handle(model.runtime, await native.startGeneration(id, requestJson, features), "generation"),
        callOptions,
      );
      return { handle, streams: contexts.map((context) => tokenizer.stream(context)) };
    };
    return new Generation(start, callOptions);
  }
}

function untilAnyFails(networks: LoadedModel[], options: CallOptions): CallOptions {
  return networks.reduce((soFar, network) => network.untilFailure(soFar), options);
}

/** JSON would turn a NaN into no setting at all. */
function samplingRequest(options: SamplingOptions): object {
  const request: Record<string, unknown> = { greedy: options.greedy };
  for (const name of [...COUNTS, ...REALS]) {
    const value = options[name];
    if (value === undefined) continue;
    const isCount = COUNTS.some((count) => count === name);
    const isValid = isCount ? Number.isSafeInteger(value) && value >= 0 : Number.isFinite(value);
    if (!isValid) throw new KernscopeError("invalid", `${name} is ${value}, but it must be ${isCount ? "a whole number from 0" : "a number"}.`);
    request[name] = value;
  }
  return request;
}
