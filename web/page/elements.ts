/** Finds and makes elements. A string only ever becomes a text node, so no name is read as markup. */

/** Control characters and those that reorder text could make one name pass for another. Lines may still break. */
const INVISIBLE = /[[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]--\n]/gv;

/** An element of index.html. */
export function byId<Type extends HTMLElement = HTMLElement>(id: string): Type {
  return document.getElementById(id) as Type;
}

export function setText(target: HTMLElement, text: string): void {
  target.textContent = text.replace(INVISIBLE, (character) => `\\u{${character.charCodeAt(0).toString(16)}}`);
}

export function element<Tag extends keyof HTMLElementTagNameMap>(tag: Tag, text = "", className = ""): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  setText(made, text);
  if (className) made.className = className;
  return made;
}

export function formatBytes(bytes: number): string {
  if (bytes >= 1e9) return `${(bytes / 1e9).toFixed(2)} GB`;
  if (bytes >= 1e6) return `${(bytes / 1e6).toFixed(1)} MB`;
  return `${Math.ceil(bytes / 1e3)} kB`;
}
