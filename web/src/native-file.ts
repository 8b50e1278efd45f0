/** Copies a file into WebAssembly's memory, a part at a time, so that the tab holds it only once. */

import { KernscopeError, messageOf } from "./errors.js";
import { Handle } from "./handle.js";
import { pure, ready } from "./runtime.js";

const PART_BYTES = 16 << 20;
/** The limit of protobuf, and of one allocation in WebAssembly. */
const MAX_BYTES = 2 ** 31;

export async function copyToNative(name: string, file: Blob | Uint8Array): Promise<Handle> {
  const size = file instanceof Blob ? file.size : file.length;
  if (size >= MAX_BYTES) {
    throw new KernscopeError("invalid", `${name} is past the limit of 2 GiB. A larger model must keep its weights as external data.`);
  }
  const runtime = await ready();
  const handle = new Handle(runtime, pure((native) => native.createFile(size)), "file");
  try {
    for (let start = 0; start < size; start += PART_BYTES) {
      const part = await readRange(name, file, start, start + PART_BYTES);
      pure((native) => native.appendToFile(handle.id, part));
    }
  } catch (error) {
    void handle.release();
    throw error;
  }
  return handle;
}

export async function readRange(name: string, file: Blob | Uint8Array, start: number, end: number): Promise<Uint8Array> {
  if (!(file instanceof Blob)) return file.subarray(start, end);
  try {
    return new Uint8Array(await file.slice(start, end).arrayBuffer());
  } catch (cause) {
    throw new KernscopeError("io", `${name} could not be read, perhaps because it has changed or moved (${messageOf(cause)})`, { cause });
  }
}

/** Bytes as one kind of view. A blob stays as it is. */
export function toContents(data: Blob | ArrayBufferView | ArrayBufferLike): Blob | Uint8Array {
  if (data instanceof Blob) return data;
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  if (typeof data?.byteLength === "number") return new Uint8Array(data);
  throw new KernscopeError("invalid", "A file is given as an address, a Blob, a Uint8Array or an ArrayBuffer.");
}
