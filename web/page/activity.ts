/** The bar that shows what is being done and cancels it, and the card that shows why it failed. */

import type { Progress } from "../kernscope.js";
import { byId, formatBytes, setText } from "./elements.js";
import { Failure } from "./failure.js";

export class Activity {
  readonly #bar = byId("activity");
  readonly #progress = byId<HTMLProgressElement>("progress");
  readonly #failure = byId("failure");
  readonly #onCancel: (reason: unknown) => void;
  #cancellation = new AbortController();
  /** Stands for the work that the bar shows, which is the last that was started. */
  #shown: symbol | undefined;
  #focusBefore: Element | null = null;

  constructor(onCancel: (reason: unknown) => void) {
    this.#onCancel = onCancel;
    byId("cancel").addEventListener("click", () => this.cancel());
    addEventListener("keydown", (event) => {
      if (event.key === "Escape" && !this.#bar.hidden) this.cancel();
    });
  }

  /** Shows the work until it ends, and then its failure if it has one. */
  async run(title: string, work: (signal: AbortSignal) => Promise<void>): Promise<void> {
    const { signal } = this.#cancellation;
    const token = Symbol(title);
    this.#shown = token;
    this.#focusBefore = document.activeElement;
    this.#failure.hidden = true;
    this.#bar.hidden = false;
    setText(byId("activity-title"), title);
    this.#showUnknownProgress();
    try {
      await work(signal);
    } catch (error) {
      if (this.#shown === token) this.fail(error);
    }
    if (this.#shown === token) this.#hide();
  }

  cancel(): void {
    this.#hide();
    this.#cancellation.abort();
    this.#onCancel(this.#cancellation.signal.reason);
    this.#cancellation = new AbortController();
  }

  showProgress({ label, done, total, unit }: Progress): void {
    // More work follows a finished download, and nothing says how much.
    if (done === total) {
      this.#showUnknownProgress();
      return;
    }
    const format = unit === "bytes" ? formatBytes : String;
    const amount = total === undefined ? format(done) : `${format(done)} of ${format(total)}`;
    setText(byId("activity-detail"), label ? `${label}: ${amount}` : amount);
    if (total !== undefined) this.#progress.value = done / total;
  }

  fail(error: unknown): void {
    this.#failure.hidden = false;
    setText(byId("failure-cause"), error instanceof Error ? error.message : String(error));
    setText(byId("failure-advice"), error instanceof Failure ? error.advice : "Try again.");
    this.#failure.scrollIntoView({ block: "nearest" });
  }

  #showUnknownProgress(): void {
    this.#progress.removeAttribute("value");
    setText(byId("activity-detail"), "");
  }

  #hide(): void {
    const hadFocus = this.#bar.contains(document.activeElement);
    this.#shown = undefined;
    this.#bar.hidden = true;
    if (hadFocus && this.#focusBefore instanceof HTMLElement) this.#focusBefore.focus();
  }
}
