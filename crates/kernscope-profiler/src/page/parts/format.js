// Numbers and names as people read them.

const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, useGrouping: false });
const WHOLE = new Intl.NumberFormat("en");

/** The value in the largest of `units` that leaves it at least 1. Each unit is `step` of the one before. */
function scaled(value, step, units) {
  let unit = 0;
  for (; Math.abs(value) >= 999.5 && unit < units.length - 1; unit++) value /= step;
  return `${THREE_DIGITS.format(value)} ${units[unit]}`;
}

export const duration = (ms) => (ms === 0 ? "0" : scaled(ms * 1e6, 1000, ["ns", "µs", "ms", "s"]));
export const size = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
export const metric = (value, unit) => scaled(value, 1000, ["", "k", "M", "G", "T", "P"]) + unit;
export const percent = (fraction) => (fraction > 0 && fraction < 5e-4 ? "<0.1%" : `${(100 * fraction).toFixed(1)}%`);
export const whole = (count) => WHOLE.format(count);
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

export function real(value) {
  const plain = value === 0 || (Math.abs(value) >= 1e-3 && Math.abs(value) < 1e5);
  return plain ? THREE_DIGITS.format(value) : value.toExponential(2).replace(/\.?0*e\+?/, "e");
}

/** Node names with their common folder given once, as in `/dense/{MatMul, Add}`. */
export function nodeList(names) {
  if (names.length < 2) return names.join("");
  let end = names[0].lastIndexOf("/") + 1;
  while (end > 0 && !names.every((name) => name.startsWith(names[0].slice(0, end)))) {
    end = names[0].slice(0, end - 1).lastIndexOf("/") + 1;
  }
  const rest = names.map((name) => name.slice(end)).join(", ");
  return end > 0 ? `${names[0].slice(0, end)}{${rest}}` : rest;
}
