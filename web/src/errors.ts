/** The package's one kind of error. */

/** What went wrong, for callers that treat some failures differently from others. */
export type ErrorKind =
  /** The request or the file is wrong. */
  | "invalid"
  /** The request is valid, but Kernscope or this device cannot carry it out. */
  | "unsupported"
  /** A file could not be fetched or read. */
  | "io"
  /** The browser lacks WebGPU, JSPI or an adapter. */
  | "no-device"
  | "out-of-memory"
  | "shader"
  /** The device was lost. Its sessions and tensors are gone, and a new session opens a new one. */
  | "device"
  /** Debug mode found a NaN or an infinity. */
  | "not-finite"
  | "interrupted"
  /** A bug in Kernscope, with the same effect as a lost device. */
  | "internal";

export class KernscopeError extends Error {
  override readonly name = "KernscopeError";
  readonly kind: ErrorKind;
  /** The server's answer, if it refused a download. */
  readonly response: Response | undefined;

  constructor(kind: ErrorKind, message: string, options: { cause?: unknown; response?: Response } = {}) {
    super(message, options);
    this.kind = kind;
    this.response = options.response;
  }
}

/** Makes a `KernscopeError` of what the bindings throw. Anything else is returned as it is. */
export function fromNative(thrown: unknown): unknown {
  if (thrown instanceof Error && !(thrown instanceof KernscopeError) && "kind" in thrown) {
    return new KernscopeError(thrown.kind as ErrorKind, thrown.message);
  }
  return thrown;
}

export function messageOf(thrown: unknown): string {
  return thrown instanceof Error ? thrown.message : String(thrown);
}
