/**
 * A model's external data. It never enters WebAssembly's memory as a whole: the library reads each weight when it
 * uploads it. So a model can be larger than that memory's 4 GiB.
 */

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
  contents: Download | Blob | Uint8Array;
  neededBytes: number;
}

export class ExternalFiles implements Bindings.NativeDataFiles {
  readonly #given: ExternalData;
  readonly #modelUrl: URL | undefined;
  readonly #options: DownloadOptions;
  readonly #files = new Map<string, OpenFile>();
  readonly #failure = new AbortController();

  /** A file that is not given is fetched from beside the model, if that has an address. */
  constructor(given: ExternalData, modelUrl: URL | undefined, options: DownloadOptions) {
    this.#given = given;
    this.#modelUrl = modelUrl;
    this.#options = options;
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

  open(location: string, neededBytes: number): boolean {
    try {
      const file = this.#files.get(location) ?? this.#find(location);
      if (file === undefined) return false;
      file.neededBytes = Math.max(file.neededBytes, neededBytes);
      this.#files.set(location, file);
      return true;
    } catch (error) {
      this.#failure.abort(error);
      return false;
    }
  }

  async read(location: string, start: number, end: number): Promise<Uint8Array> {
    try {
      return await readRange(location, await this.#upTo(location, end), start, end);
    } catch (error) {
      this.#failure.abort(error);
      throw error;
    }
  }

  /** Waits until all files have arrived, and checks their lengths. */
  async complete(): Promise<void> {
    const complete = async ([location, file]: [string, OpenFile]) => {
      if (file.contents instanceof Download) file.contents = await file.contents.whole;
      await this.#upTo(location, file.neededBytes);
    };
    await Promise.all([...this.#files].map(complete));
  }

  async #upTo(location: string, length: number): Promise<Blob | Uint8Array> {
    const { contents } = this.#files.get(location)!;
    const arrived = contents instanceof Download ? await contents.upTo(length) : contents;
    const size = arrived instanceof Blob ? arrived.size : arrived.length;
    if (size < length) {
      throw new KernscopeError("invalid", `external data '${location}': it has ${size} bytes, but the model needs ${length}`);
    }
    return arrived;
  }

  #find(location: string): OpenFile | undefined {
    const source = this.#lookUp(location) ?? this.#besideModel(location);
    if (source === undefined) return undefined;
    const isAddress = typeof source === "string" || source instanceof URL;
    const contents = isAddress ? new Download(resolveUrl(source), this.#options) : toContents(source);
    return { contents, neededBytes: 0 };
  }

  #lookUp(location: string): FileSource | undefined {
    if (typeof this.#given === "function") return this.#given(location);
    for (const file of this.#given) {
      const { path, data } = typeof file === "string" ? { path: file, data: file } : file;
      if (path.replace(/^\.\//, "") === location) return data;
    }
    return undefined;
  }

  #besideModel(location: string): URL | undefined {
    if (!this.#modelUrl?.protocol.startsWith("http")) return undefined;
    // A location is a path below the model's folder, and must not be read as an address of its own.
    return new URL(location.split("/").map(encodeURIComponent).join("/"), this.#modelUrl);
  }
}
