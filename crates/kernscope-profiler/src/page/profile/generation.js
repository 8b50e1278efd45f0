// @ts-check
// The top of the page of a language model that generates: each phase's rate against its limit, and the cache.

import { tiles } from "../parts/elements.js";
import { counted, duration, percent, real, size } from "../parts/format.js";

/** @typedef {{tokens_per_second: number, bound: string} | null} RateLimit */

/**
 * @typedef {object} GenerationProfile
 * @property {number} prompt_tokens
 * @property {number} new_tokens
 * @property {number} first_token_ms
 * @property {number} prefill_tokens_per_second
 * @property {number} decoding_tokens_per_second
 * @property {number} cache_bytes
 * @property {RateLimit} prefill_limit
 * @property {RateLimit} decoding_limit
 */

/** @type {[import("../parts/views.js").ViewNames, import("../parts/views.js").ViewNames]} */
export const PHASE_NAMES = [
  { subject: "decoding one token", action: "Show decoding" },
  { subject: "the prefill, up to the first token", action: "Show the prefill" },
];

/** @param {GenerationProfile} generation */
export function generationFigures(generation) {
  const length = generation.prompt_tokens + generation.new_tokens;
  return tiles([
    ["First token", duration(generation.first_token_ms), `after a prompt of ${counted(generation.prompt_tokens, "token")}`],
    phaseFigure("Prefill", generation.prefill_tokens_per_second, generation.prefill_limit),
    phaseFigure("Decoding", generation.decoding_tokens_per_second, generation.decoding_limit),
    ["Key-value cache", size(generation.cache_bytes), `after ${counted(length, "token")}`],
  ]);
}

/**
 * @param {string} name
 * @param {number} rate
 * @param {RateLimit} limit
 */
function phaseFigure(name, rate, limit) {
  const share = limit && `${percent(rate / limit.tokens_per_second)} of the ${real(limit.tokens_per_second)} that ${limit.bound} allows`;
  return [name, `${real(rate)} tokens/s`, share];
}
