/** The card of a model's inputs: their shapes, a field for each open size, and a file of real ones. */

import type { ValueMetadata } from "../kernscope.js";
import { byId, element, setText } from "./elements.js";
import type { InputSettings, ResolvedInputs } from "./protocol.js";

/** A field holds the size that was made up, until the user changes it. Emptying it gives the choice back. */
interface SizeField {
  input: HTMLInputElement;
  isEdited: boolean;
}

const SIZE = String.raw`\s*\d{1,9}\s*`;
const SHAPE = `${SIZE}([x×,]${SIZE})*`;

export class InputsForm {
  readonly #onChange: () => void;
  #ports: readonly ValueMetadata[] = [];
  /** By the name of the dimension. */
  readonly #dims = new Map<string, SizeField>();
  /** By the name of the input, for those that have an open axis without a name. */
  readonly #shapes = new Map<string, SizeField>();
  #file: File | undefined;

  constructor(onChange: () => void) {
    this.#onChange = onChange;
    byId("remove-inputs").addEventListener("click", () => {
      this.useFile(undefined);
      byId("pick-inputs").focus();
      onChange();
    });
  }

  show(title: string, ports: readonly ValueMetadata[]): void {
    this.#ports = ports;
    this.#dims.clear();
    this.#shapes.clear();
    byId("sizes").replaceChildren();
    setText(byId("model-name"), title);
    for (const port of ports) {
      if (!port.isTensor) continue;
      for (const axis of port.shape) {
        if (typeof axis === "string" && axis !== "" && !this.#dims.has(axis)) this.#dims.set(axis, this.#addField(axis, SIZE));
      }
      if (port.shape.includes("")) this.#shapes.set(port.name, this.#addField(`Shape of ${port.name}`, SHAPE));
    }
    this.showDeclared();
  }

  /** A file has its own sizes, so it ends the user's edits. */
  useFile(file: File | undefined): void {
    this.#file = file;
    for (const field of this.#fields()) field.isEdited = false;
    setText(byId("input-file"), file?.name ?? "An .npz, .npy or .safetensors file. What it lacks is made up.");
    byId("remove-inputs").hidden = file === undefined;
  }

  /** Points out a field that holds no size, and then gives nothing. */
  settings(): InputSettings | undefined {
    if (!this.#fields().every(({ input, isEdited }) => !isEdited || input.reportValidity())) return undefined;
    const edited = (fields: Map<string, SizeField>) => [...fields].filter(([, field]) => field.isEdited);
    const dims = edited(this.#dims).map(([name, { input }]) => [name, Number(input.value)] as const);
    const shapes = edited(this.#shapes).map(([name, { input }]) => [name, input.value.split(/[x×,]/).map(Number)] as const);
    return { dims: Object.fromEntries(dims), shapes: Object.fromEntries(shapes), file: this.#file };
  }

  /** Shows the inputs as the model declares them, for when their sizes are not known. */
  showDeclared(): void {
    this.showResolved({ shapes: new Map(), notices: [] });
  }

  showResolved({ shapes, notices }: ResolvedInputs): void {
    const rows = [];
    for (const port of this.#ports) {
      const shape = shapes.get(port.name);
      rows.push(element("dt", port.name), element("dd", describe(port, shape)));
      if (!shape || !port.isTensor) continue;
      suggest(this.#shapes.get(port.name), shape.join("×"));
      for (const [index, axis] of port.shape.entries()) {
        if (typeof axis === "string") suggest(this.#dims.get(axis), String(shape[index]));
      }
    }
    byId("input-list").replaceChildren(...rows);
    byId("input-notices").replaceChildren(...notices.map((notice) => element("li", notice)));
  }

  #fields(): SizeField[] {
    return [...this.#dims.values(), ...this.#shapes.values()];
  }

  #addField(name: string, pattern: string): SizeField {
    const input = element("input");
    const field = { input, isEdited: false };
    input.pattern = pattern;
    input.inputMode = pattern === SIZE ? "numeric" : "text";
    input.title = pattern === SIZE ? "A whole number" : "Whole numbers, as in 1x3x224x224";
    input.addEventListener("input", () => (field.isEdited = input.value !== ""));
    input.addEventListener("change", this.#onChange);
    const label = element("label", name, "field");
    label.append(input);
    byId("sizes").append(label);
    return field;
  }
}

function describe(port: ValueMetadata, shape: readonly number[] | undefined): string {
  if (!port.isTensor) return "a sequence";
  const axes = shape ?? port.shape.map((axis) => (axis === "" ? "?" : axis));
  return `${port.type}[${axes.join(", ")}]`;
}

function suggest(field: SizeField | undefined, text: string): void {
  // Setting the same text again would move the caret.
  if (field && !field.isEdited && field.input.value !== text) field.input.value = text;
}
