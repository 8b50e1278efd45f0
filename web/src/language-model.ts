/** A language model on the GPU, with its tokenizer, its chat template and its authors' defaults. */

import { type CallOptions, unlessAborted } from "./call-options.js";
import type { DownloadOptions } from "./download.js";
import { KernscopeError } from "./errors.js";
import { findExport } from "./export-files.js";
import { type CapturedFeeds, captureFeeds } from "./feeds.js";
import { Generation } from "./generation.js";
import { Handle } from "./handle.js";
import { LoadedModel } from "./loading.js";
import { type Native, ready } from "./runtime.js";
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

/** What an option takes, in words and as a test. */
type Expectation = [description: string, holds: (value: unknown) => boolean];

const SWITCH: Expectation = ["true or false", (value) => typeof value === "boolean"];
const TEXT: Expectation = ["a string", (value) => typeof value === "string"];
const NUMBER: Expectation = ["a finite number", (value) => typeof value === "number" && Number.isFinite(Math.fround(value))];
const COUNT: Expectation = ["a whole number from 0 and below 2^32", (value) => typeof value === "number" && value === value >>> 0];
const SEED: Expectation = ["a whole number from 0", (value) => Number.isSafeInteger(value) && Number(value) >= 0];

const SAMPLING_OPTIONS = { maxTokens: COUNT, greedy: SWITCH, temperature: NUMBER, topK: COUNT, topP: NUMBER, repetitionPenalty: NUMBER, seed: SEED };
const TEXT_OPTIONS = { ...SAMPLING_OPTIONS, system: TEXT, raw: SWITCH };
const SPEECH_OPTIONS = { ...SAMPLING_OPTIONS, language: TEXT, translate: SWITCH };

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
      const callOptions = untilAnyFails(networks, options);
      const create = async (native: Native) => {
        const model = await native.createLanguageModel(files.search, sessions);
        return new Handle(runtime, model, "language model").releasedIfAborted(callOptions);
      };
      const handle = await networks[0].enter([], create, callOptions);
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
    checkOptions(options, TEXT_OPTIONS);
    const { tokenizer, hasEncoder } = this.parts;
    const encoded = prompts.map((prompt) => this.encode(prompt, options));
    const contexts = encoded.map((tokens, index) => (hasEncoder || tokenizer.isChat(prompts[index], options) ? [] : tokens));
    return this.start({ prompts: encoded }, [], contexts, options);
  }

  /** The text for an encoder's features, such as Whisper's `[1, mel bins, frames]`. */
  generateFromFeatures(features: TensorLike, options: SpeechOptions = {}): Generation {
    checkOptions(options, SPEECH_OPTIONS);
    const { language, translate } = options;
    return this.start({ language, translate }, captureFeeds({ features }), [[]], options);
  }

  /** The tokens that the model is given for a prompt. */
  encode(prompt: Prompt, options: PromptOptions = {}): number[] {
    return this.parts.tokenizer.encode(prompt, options);
  }

  /** The text of tokens, without the special ones. */
  decode(tokens: Iterable<number | bigint>): string {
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
    const { maxTokens, greedy, temperature, topK, topP, repetitionPenalty, seed } = options;
    const requestJson = JSON.stringify({ ...request, maxTokens, greedy, temperature, topK, topP, repetitionPenalty, seed });
    const callOptions = untilAnyFails(networks, options);
    const start = async () => {
      const id = model.id;
      const streams = contexts.map((context) => tokenizer.stream(context));
      try {
        const handle = await networks[0].enter(
          feeds,
          async (native, _, [features]) => {
            const generation = await native.startGeneration(id, requestJson, features);
            return new Handle(model.runtime, generation, "generation").releasedIfAborted(callOptions);
          },
          callOptions,
        );
        return { handle, streams };
      } catch (error) {
        for (const stream of streams) stream.free();
        throw error;
      }
    };
    return new Generation(start, callOptions);
  }
}

function untilAnyFails(networks: LoadedModel[], options: CallOptions): CallOptions {
  return networks.reduce((soFar, network) => network.untilFailure(soFar), options);
}

/** An option with another name, or with NaN for its value, would otherwise be left out in silence. */
function checkOptions(options: SamplingOptions, expectations: Record<string, Expectation>): void {
  for (const [name, value] of Object.entries(options)) {
    if (name === "signal" || value === undefined) continue;
    if (!Object.hasOwn(expectations, name)) {
      throw new KernscopeError("invalid", `There is no option ${name}. The options are ${Object.keys(expectations).join(", ")} and signal.`);
    }
    const [description, holds] = expectations[name];
    if (!holds(value)) throw new KernscopeError("invalid", `${name} is ${String(value)} (${typeof value}), but it must be ${description}.`);
  }
}
