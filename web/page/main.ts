/** Connects the controls of index.html to the workbench. */

import { byId } from "./elements.js";
import { droppedFiles, pickedFiles } from "./local-files.js";
import { toggleTheme } from "./theme.js";
import { Workbench } from "./workbench.js";

const workbench = new Workbench();

/** Makes a button open the dialogue of a hidden file field. */
function onPick(buttonId: string, fieldId: string, take: (files: File[]) => void): void {
  const field = byId<HTMLInputElement>(fieldId);
  byId(buttonId).addEventListener("click", () => field.click());
  field.addEventListener("change", () => {
    const files = [...field.files!];
    // Choosing the same file again must count as a change.
    field.value = "";
    if (files.length > 0) take(files);
  });
}

/** The whole window takes files, since a drop that missed the zone would make the browser leave the page. */
function acceptDrops(): void {
  const hasFiles = (event: DragEvent) => event.dataTransfer?.types.includes("Files") ?? false;
  const highlight = (isOn: boolean) => document.body.classList.toggle("dragging", isOn);
  addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    highlight(true);
  });
  addEventListener("dragleave", () => highlight(false));
  addEventListener("drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    highlight(false);
    workbench.takeFiles(droppedFiles(event.dataTransfer!));
  });
}

byId("theme").addEventListener("click", toggleTheme);
onPick("pick-files", "files", (files) => workbench.takeFiles(pickedFiles(files)));
onPick("pick-folder", "folder", (files) => workbench.takeFiles(pickedFiles(files)));
onPick("pick-inputs", "inputs-file", ([file]) => workbench.useInputFile(file));
byId("hub").addEventListener("submit", (event) => {
  event.preventDefault();
  const field = byId<HTMLInputElement>("hub-name");
  field.value ||= field.placeholder;
  workbench.openFromHub(field.value);
});
byId("model-file").addEventListener("change", () => workbench.openChoice());
byId("profile").addEventListener("click", () => workbench.runTask("profile"));
byId("check").addEventListener("click", () => workbench.runTask("check"));
if (await workbench.start()) acceptDrops();
