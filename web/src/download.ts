/**
 * A file that is being fetched, whose beginning can be read before its end has arrived.
 *
 * What has arrived is kept in blobs, which the browser holds outside the tab and moves to the disk if they are large.
 */

import { type CallOptions, notify } from "./call-options.js";
import { KernscopeError, messageOf } from "./errors.js";

export interface DownloadOptions extends CallOptions {
  /** Whether to keep downloads in the browser's Cache Storage, for as long as the server's file is the same. By default it does. */
  cache?: boolean;
  /** Headers for each request, such as `Authorization`. */
  headers?: HeadersInit;
}

const CACHE_NAME = "kernscope";
/** The headers that tell one version of a file from another. */
const VALIDATORS = ["ETag", "Last-Modified"];
/** What arrives becomes a blob each time that there is this much. */
const PART_BYTES = 8 << 20;

export class Download {
  /** The whole file. */
  readonly whole: Promise<Blob>;
  isComplete = false;
  readonly #url: URL;
  readonly #options: DownloadOptions;
  readonly #parts: Blob[] = [];
  #arrivedBytes = 0;
  #nextPart = Promise.withResolvers<void>();

  constructor(url: URL, options: DownloadOptions) {
    this.#url = url;
    this.#options = options;
    this.whole = this.#fetch().catch((cause: unknown) => {
      if (cause instanceof KernscopeError || options.signal?.aborted) throw cause;
      const advice = "Check the address and the connection. A server of another origin must allow CORS";
      throw new KernscopeError("io", `${url} could not be fetched (${messageOf(cause)}). ${advice}.`, { cause });
    });
    // Whoever needs the file gets its error.
    this.whole.then(() => (this.isComplete = true)).catch(() => undefined);
  }

  /** A beginning of the file that has at least this many bytes, or else the whole file. */
  async upTo(length: number): Promise<Blob> {
    while (!this.isComplete && this.#arrivedBytes < length) await Promise.race([this.#nextPart.promise, this.whole]);
    return this.isComplete ? this.whole : new Blob(this.#parts);
  }

  async #fetch(): Promise<Blob> {
    const { headers, signal } = this.#options;
    const cache = await this.#openCache();
    const cached = await cache?.match(this.#url);
    let response: Response;
    try {
      // The HTTP cache would be a second copy on the disk.
      response = await fetch(this.#url, { headers, signal, cache: cache ? "no-store" : "default" });
    } catch (error) {
      if (cached && !signal?.aborted) return this.#takeCached(cached);
      throw error;
    }
    if (!response.ok) {
      throw new KernscopeError("io", `${this.#url} could not be fetched: the server answered ${response.status}.`, { response });
    }
    // A server may answer for a missing file with its front page. Any bytes would pass for external data.
    if (/^text\/html\b/i.test(response.headers.get("Content-Type") ?? "")) {
      await response.body?.cancel();
      const finding = "it is a web page; download the file itself, not the page that shows it";
      throw new KernscopeError("invalid", `${this.#url}: ${finding}. A server may also send one for a file that it lacks.`);
    }

    const version = versionOf(response);
    if (cached && version !== undefined && version === versionOf(cached)) {
      await response.body?.cancel();
      return this.#takeCached(cached);
    }
    const file = await this.#receive(response);
    if (cache && version !== undefined) {
      // A full disk costs only the next download.
      await cache.put(this.#url, new Response(file, { headers: response.headers })).catch(() => undefined);
    }
    return file;
  }

  async #openCache(): Promise<Cache | undefined> {
    if (this.#options.cache === false || !this.#url.protocol.startsWith("http")) return undefined;
    try {
      return await caches.open(CACHE_NAME);
    } catch {
      // A browser may deny storage, as it does to some frames.
      return undefined;
    }
  }

  async #takeCached(cached: Response): Promise<Blob> {
    const file = await cached.blob();
    this.#report(file.size, file.size);
    return file;
  }

  async #receive(response: Response): Promise<Blob> {
    const statedBytes = Number(response.headers.get("Content-Length"));
    const reader = response.body?.getReader();
    let chunks: Uint8Array<ArrayBuffer>[] = [];
    let receivedBytes = 0;
    for (let chunk = await reader?.read(); chunk?.value; chunk = await reader?.read()) {
      chunks.push(chunk.value);
      receivedBytes += chunk.value.length;
      if (receivedBytes - this.#arrivedBytes >= PART_BYTES) {
        this.#addPart(new Blob(chunks));
        chunks = [];
      }
      // The stated length of a compressed response is too small.
      this.#report(receivedBytes, receivedBytes <= statedBytes ? statedBytes : undefined);
    }
    this.#addPart(new Blob(chunks));
    return new Blob(this.#parts);
  }

  #addPart(part: Blob): void {
    this.#parts.push(part);
    this.#arrivedBytes += part.size;
    this.#nextPart.resolve();
    this.#nextPart = Promise.withResolvers();
  }

  #report(done: number, total: number | undefined): void {
    notify(this.#options.onProgress, { label: fileName(this.#url), done, total, unit: "bytes" });
  }
}

function versionOf(response: Response): string | undefined {
  const values = VALIDATORS.map((name) => response.headers.get(name));
  if (values.every((value) => value === null)) return undefined;
  return JSON.stringify([...values, response.headers.get("Content-Length")]);
}

export function fileName(url: URL): string {
  if (url.protocol === "blob:" || url.protocol === "data:") return "model";
  const encoded = url.pathname.slice(url.pathname.lastIndexOf("/") + 1);
  try {
    return decodeURIComponent(encoded);
  } catch {
    return encoded;
  }
}

export function resolveUrl(address: string | URL): URL {
  const base = globalThis.document?.baseURI ?? location.href;
  if (!URL.canParse(address, base)) throw new KernscopeError("invalid", `'${address}' is not an address.`);
  return new URL(address, base);
}
