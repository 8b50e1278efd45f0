// The JSON that the page was written with.

// Control characters and those that reorder text could make one name pass for another.
const INVISIBLE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;
const FIELDS_OF_MANY_LINES = new Set(["message", "detail", "shaders"]);

function spellOut(value, field) {
  if (typeof value === "string") {
    const kept = FIELDS_OF_MANY_LINES.has(field) ? "\n\r\t" : "";
    return value.replace(INVISIBLE, (c) => (kept.includes(c) ? c : `\\u{${c.codePointAt(0).toString(16)}}`));
  }
  if (Array.isArray(value)) return value.map((element) => spellOut(element, field));
  for (const key in value) value[key] = spellOut(value[key], key);
  return value;
}

export function readData() {
  return spellOut(JSON.parse(document.getElementById("data").textContent));
}
