// The types of wasm-bindgen's classes need this library, in a user's project too.
/// <reference lib="esnext.disposable" preserve="true" />

/** A language model's tokenizer and chat template. Its WebAssembly is fetched when the first one is made. */

import type { DownloadOptions } from "./download.js";
import { KernscopeError, messageOf } from "./errors.js";
import { fetchText } from "./export-files.js";
import { fetchModule } from "./module-file.js";
import { moduleSettings } from "./settings.js";
import type { Bindings } from "./tokenizer-native.js";

export interface Message {
  /** `system`, `user`, `assistant`, or any other that the chat template knows. */
  role: string;
  content: string;
}

/** A text is a user's message if the model has a chat template, and otherwise is continued. */
export type Prompt = string | readonly Message[];

export interface PromptOptions {
  /** Opens the chat with this system message. */
  system?: string;
  /** Continues a text as it is, without the model's chat template. */
  raw?: boolean;
}

/** Decodes tokens as they come, in whole characters. */
export type TextStream = Bindings.NativeTextStream;

let loadingModule: Promise<typeof Bindings> | undefined;

export function tokenizerModule(): Promise<typeof Bindings> {
  loadingModule ??= startModule().catch((cause: unknown) => {
    loadingModule = undefined;
    const advice = "If it is served from elsewhere, set env.wasm.tokenizerUrl";
    throw new KernscopeError("io", `Kernscope's tokenizer-native_bg.wasm did not load (${messageOf(cause)}). ${advice}.`, { cause });
  });
  return loadingModule;
}

async function startModule(): Promise<typeof Bindings> {
  // Bundlers know this expression, and copy the file.
  const beside = new URL("./tokenizer-native_bg.wasm", import.meta.url);
  const [{ createBindings }, module] = await Promise.all([import("./tokenizer-native.js"), fetchModule(beside, moduleSettings.tokenizerUrl)]);
  const bindings = createBindings();
  await bindings({ module_or_path: module });
  return bindings;
}

export class Tokenizer {
  #native: Bindings.NativeTokenizer | undefined;

  private constructor(native: Bindings.NativeTokenizer) {
    this.#native = native;
  }

  /** `files` has the address of each file by its name. */
  static async load(files: ReadonlyMap<string, URL>, options: DownloadOptions): Promise<Tokenizer> {
    const { NativeTokenizer } = await tokenizerModule();
    const texts = await Promise.all([...files.values()].map((url) => fetchText(url, options)));
    return new Tokenizer(orInvalid(() => new NativeTokenizer([...files.keys()], texts)));
  }

  /** Whether what follows a prompt is an answer, and not more of its text. */
  isChat(prompt: Prompt, { system, raw }: PromptOptions): boolean {
    return typeof prompt !== "string" || system !== undefined || (!raw && this.#live.hasChatTemplate());
  }

  encode(prompt: Prompt, { system, raw = false }: PromptOptions): number[] {
    let whole = prompt;
    if (system !== undefined) {
      const turns = typeof prompt === "string" ? [{ role: "user", content: prompt }] : prompt;
      whole = [{ role: "system", content: system }, ...turns];
    }
    if (raw && typeof whole !== "string") throw new KernscopeError("invalid", "raw takes a text, and no system message or other messages.");
    // A text that was cut inside a character is not Unicode.
    const json = JSON.stringify(whole ?? null, (_, value: unknown) => (typeof value === "string" ? value.toWellFormed() : value));
    return [...orInvalid(() => this.#live.encode(json, raw))];
  }

  decode(tokens: Iterable<number | bigint>): string {
    return orInvalid(() => this.#live.decode(Uint32Array.from(tokens, Number)));
  }

  /** Starts to decode the tokens that follow `context`. The caller frees the stream. */
  stream(context: number[]): TextStream {
    return this.#live.stream(Uint32Array.from(context));
  }

  release(): void {
    this.#native?.free();
    this.#native = undefined;
  }

  get #live(): Bindings.NativeTokenizer {
    if (this.#native === undefined) throw new KernscopeError("invalid", "The language model has been released.");
    return this.#native;
  }
}

function orInvalid<T>(work: () => T): T {
  try {
    return work();
  } catch (cause) {
    throw new KernscopeError("invalid", messageOf(cause), { cause });
  }
}
