/** Takes the files that the user drops or picks. They are not read here. */

import type { FileSet } from "./file-set.js";

export function pickedFiles(picked: Iterable<File>): FileSet {
  const set: FileSet = { files: new Map() };
  for (const file of picked) set.files.set(file.webkitRelativePath || file.name, { source: file, bytes: file.size });
  return set;
}

/** Must be called while the drop is being handled, since the browser then withdraws its items. */
export async function droppedFiles(transfer: DataTransfer): Promise<FileSet> {
  const entries = [...transfer.items].map((item) => item.webkitGetAsEntry()).filter((entry) => entry !== null);
  // What is dragged out of another program need not be on the disk, and then has no entry.
  if (entries.length === 0) return pickedFiles(transfer.files);
  const set: FileSet = { files: new Map() };
  for (const entry of entries) await addEntry(set, entry);
  return set;
}

async function addEntry(set: FileSet, entry: FileSystemEntry): Promise<void> {
  if (entry.isFile) {
    const file = await new Promise<File>((resolve, reject) => (entry as FileSystemFileEntry).file(resolve, reject));
    set.files.set(entry.fullPath.slice(1), { source: file, bytes: file.size });
    return;
  }
  // A reader gives a folder's entries in batches, and then an empty one.
  const reader = (entry as FileSystemDirectoryEntry).createReader();
  const nextBatch = () => new Promise<FileSystemEntry[]>((resolve, reject) => reader.readEntries(resolve, reject));
  for (let batch = await nextBatch(); batch.length > 0; batch = await nextBatch()) {
    for (const child of batch) await addEntry(set, child);
  }
}
