/** An error in the words that the page shows. */

/** `message` says what went wrong, and `advice` what the user can do about it. */
export class Failure extends Error {
  readonly advice: string;
  /** Whether the model would open if the user gave it more files. */
  readonly lacksData: boolean;

  constructor(message: string, advice: string, { lacksData = false } = {}) {
    super(message);
    this.advice = advice;
    this.lacksData = lacksData;
  }
}
