/** What every long call takes. */

export interface Progress {
  /** The file that is being fetched, or what is being done. */
  label: string;
  done: number;
  /** A server may not tell a file's size. */
  total: number | undefined;
  unit: "bytes" | "steps";
}

export interface CallOptions {
  /** Rejects the call at once, with the signal's reason. The work stops at its next step. */
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
  /** Hears what was decided for the caller, and why a result may mislead. Without it, warnings go to the console. */
  onNotice?: (text: string, level: "notice" | "warning") => void;
}

/** Calls a user's callback, whose exception is reported and does not disturb the work. */
export function notify<Values extends unknown[]>(callback: ((...values: Values) => void) | undefined, ...values: Values): void {
  try {
    callback?.(...values);
  } catch (error) {
    reportError(error);
  }
}

/** The same result, unless the signal is aborted first. */
export function unlessAborted<T>(result: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (signal === undefined) return result;
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    result.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}
