/**
 * A model's external data. It never enters WebAssembly's memory as a whole: the library reads each weight when it
 * uploads it. So a model can be larger than that memory's 4 GiB.
 */

import { unlessAborted } from "./call-options.js";
import { Download, type DownloadOptions, resolveUrl } from "./download.js";
import { KernscopeError } from "./errors.js";
import type { Bindings } from "./native.js";
import { readRange, toContents } from "./native-file.js";

/** A file's address, or its contents. */
export type FileSource = string | URL | Blob | Uint8Array | ArrayBufferLike;

/** `path` is the location that the model names. A string is both the location and the address. */
export type ExternalFile = string | { path: string; data: FileSource };

/** A list of files, or a function that gives the file at a location. */
export type ExternalData = readonly ExternalFile[] | ((location: string) => FileSource | undefined);

interface OpenFile {
  contents: Download | Blob;
  neededBytes: number;
}

export class ExternalFiles {
  /** Is dropped once all files are there, since it holds the caller's arrays. */
  #find: ((location: string) => Download | Blob | undefined) | undefined;
  readonly #files = new Map<string, OpenFile>();
  readonly #failure = new AbortController();

  /** A file that is not given is fetched from beside the model, if that has an address. */
  constructor(given: ExternalData, modelUrl: URL | undefined, options: DownloadOptions) {
    requireExternalData(given);
    this.#find = (location) => {
      const source = lookUp(given, location) ?? besideModel(modelUrl, location);
      if (source === undefined) return undefined;
      const isAddress = typeof source === "string" || source instanceof URL;
      return isAddress ? new Download(resolveUrl(source), options) : toBlob(source);
    };
  }

  /**
   * Is aborted, with the error, once a file has failed. The library cannot be told in the middle of a read, so every
   * call on the model takes this signal. It stops the work and keeps any result from the caller.
   */
  get failure(): AbortSignal {
    return this.#failure.signal;
  }

  get areArriving(): boolean {
    return [...this.#files.values()].some(({ contents }) => contents instanceof Download && !contents.isComplete);
  }

  /** What the library reads the files through. Once `abandoned` is aborted its reads fail, and the files are unharmed. */
  reader(abandoned?: AbortSignal): Bindings.NativeDataFiles {
    return {
      open: (location, neededBytes) => this.#open(location, neededBytes),
      read: (location, start, end) => unlessAborted(this.#read(location, start, end), abandoned),
    };
  }

  /** Waits until all files have arrived, and checks their lengths. */
  async complete(): Promise<void> {
    this.#find = undefined;
    const complete = async ([location, file]: [string, OpenFile]) => {
      if (file.contents instanceof Download) file.contents = await file.contents.whole;
      await this.#upTo(location, file.neededBytes);
    };
    await Promise.all([...this.#files].map(complete));
  }

  #open(location: string, neededBytes: number): boolean {
    try {
      const known = this.#files.get(location);
      const contents = known?.contents ?? this.#find?.(location);
      if (contents === undefined) return false;
      this.#files.set(location, { contents, neededBytes: Math.max(known?.neededBytes ?? 0, neededBytes) });
      return true;
    } catch (error) {
      this.#failure.abort(error);
      return false;
    }
  }

  async #read(location: string, start: number, end: number): Promise<Uint8Array> {
    try {
      return await readRange(location, await this.#upTo(location, end), start, end);
    } catch (error) {
      this.#failure.abort(error);
      throw error;
    }
  }

  async #upTo(location: string, length: number): Promise<Blob> {
    const { contents } = this.#files.get(location)!;
    const arrived = contents instanceof Download ? await contents.upTo(length) : contents;
    if (arrived.size < length) {
      throw new KernscopeError("invalid", `external data '${location}': it has ${arrived.size} bytes, but the model needs ${length}`);
    }
    return arrived;
  }
}

function requireExternalData(given: ExternalData): void {
  const isFile = (file: ExternalFile) => typeof file === "string" || typeof file?.path === "string";
  if (typeof given === "function" || (Array.isArray(given) && given.every(isFile))) return;
  throw new KernscopeError("invalid", "externalData is a list of { path, data }, or a function from a location to its data.");
}

function lookUp(given: ExternalData, location: string): FileSource | undefined {
  if (typeof given === "function") return given(location);
  for (const file of given) {
    const { path, data } = typeof file === "string" ? { path: file, data: file } : file;
    if (path.replace(/^\.\//, "") === location) return data;
  }
  return undefined;
}

function besideModel(modelUrl: URL | undefined, location: string): URL | undefined {
  if (!modelUrl?.protocol.startsWith("http")) return undefined;
  // A location is a path below the model's folder, and must not be read as an address of its own.
  return new URL(location.split("/").map(encodeURIComponent).join("/"), modelUrl);
}

/** Bytes are copied, since weights are read after `create` has ended, when the caller may have reused its array. */
function toBlob(source: Blob | Uint8Array | ArrayBufferLike): Blob {
  const contents = toContents(source);
  if (contents instanceof Blob) return contents;
  // A blob cannot be made of shared memory.
  const unshared = contents.buffer instanceof ArrayBuffer ? contents : contents.slice();
  return new Blob([unshared as Uint8Array<ArrayBuffer>]);
}
