/** The new tokens of a language model, with their text, as they come. */

import type { CallOptions } from "./call-options.js";
import type { Handle } from "./handle.js";
import type { TextStream } from "./tokenizer.js";

export interface Token {
  /** The index of its prompt in a batch. */
  sequence: number;
  id: number;
  /** Whole characters. It is empty for a stop token or a special one, and while a character is incomplete. */
  text: string;
  /** Why its sequence ends with it, if it does. */
  end: "stop-token" | "max-tokens" | "context" | null;
}

export interface GenerationSpeed {
  promptTokens: number;
  newTokens: number;
  /** The time from the start to the first token. A model's first generation also plans, compiles and uploads. */
  firstTokenMs: number;
  prefillTokensPerSecond: number | null;
  /** It is null until there is a second token. */
  decodingTokensPerSecond: number | null;
}

/** A generation that the library has started, with a stream for the text of each sequence. */
export interface StartedGeneration {
  handle: Handle;
  streams: TextStream[];
}

/** The model works only while this is read. Leaving a `for await` loop ends the generation, and frees its cache. */
export class Generation implements AsyncIterable<Token> {
  /** How fast it has gone so far, once there is a token. */
  speed: GenerationSpeed | undefined;
  private readonly tokens: AsyncGenerator<Token, void>;
  private readonly textsSoFar: string[] = [];
  /** What ended it early, if anything did. */
  private failure: { cause: unknown } | undefined;

  constructor(start: () => Promise<StartedGeneration>, options: CallOptions) {
    this.tokens = this.keepingFailure(this.read(start, options));
  }

  [Symbol.asyncIterator](): AsyncGenerator<Token, void> {
    return this.tokens;
  }

  /** Generates the rest, and gives the whole new text for each prompt. */
  async texts(): Promise<string[]> {
    while (!(await this.tokens.next()).done);
    if (this.failure) throw this.failure.cause;
    return [...this.textsSoFar];
  }

  /** Generates the rest, and gives the whole new text for the first prompt. */
  async text(): Promise<string> {
    const [first = ""] = await this.texts();
    return first;
  }

  private async *keepingFailure(tokens: AsyncGenerator<Token, void>): AsyncGenerator<Token, void> {
    try {
      yield* tokens;
    } catch (cause) {
      this.failure = { cause };
      throw cause;
    }
  }

  private async *read(start: () => Promise<StartedGeneration>, options: CallOptions): AsyncGenerator<Token, void> {
    const { handle, streams } = await start();
    this.textsSoFar.push(...streams.map(() => ""));
    try {
      for (;;) {
        const json = await handle.enter((native, id) => native.nextToken(id), options);
        if (json === undefined) return;
        const { sequence, id, end, speed } = JSON.parse(json) as Omit<Token, "text"> & { speed: GenerationSpeed };
        let text = end === "stop-token" ? "" : streams[sequence].push(id);
        if (end !== null) text += streams[sequence].finish();
        this.speed = speed;
        this.textsSoFar[sequence] += text;
        yield { sequence, id, text, end };
      }
    } finally {
      for (const stream of streams) stream.free();
      void handle.release();
    }
  }
}
