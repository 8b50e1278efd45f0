// @ts-check
// Lets a search find a shape in any of the ways that people and programs write it.

const BETWEEN_SIZES = /(?<=\d)(?:\s*[,×]\s*|x|\s+x\s+)(?=\d)/g;
const TUPLE = /\((\d[\d×]*),?\)/g;
const UNFINISHED_SHAPE = /(?<=\d)[,×x]\s*$/;

/**
 * Text in lower case, in which `1x16`, `[1, 16]` and `(1, 16)` have become `1×16`, `[1×16]` and `[1×16]`.
 * Queries and rows both pass through it, so a name such as `conv3x3` is still found.
 * @param {string} text
 * @returns {string}
 */
export function searchable(text) {
  return text.toLowerCase().replace(BETWEEN_SIZES, "×").replace(TUPLE, "[$1]").replace(UNFINISHED_SHAPE, "");
}
