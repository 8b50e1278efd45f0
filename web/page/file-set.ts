/** The files among which a model is chosen: those that the user gave, or those of a repository. */

export interface ListedFile {
  /** The file itself, or its address. */
  source: File | string;
  bytes: number | undefined;
}

export interface FileSet {
  /** `OWNER/REPO`, for files on the Hub. */
  repository?: string;
  /** By their paths, which have slashes. */
  files: Map<string, ListedFile>;
}

/** One model of a set. The other files may be its external data and its configs. */
export interface ChosenModel extends FileSet {
  path: string;
}

/** The folder of a path with its last slash, or nothing for a file at the top. */
export function folderOf(path: string): string {
  return path.slice(0, path.lastIndexOf("/") + 1);
}

export function fileNameOf(path: string): string {
  return path.slice(folderOf(path).length);
}

/** The folder that was dropped or picked, or nothing if the files came by themselves. */
export function commonFolder(set: FileSet): string {
  const topFolders = new Set([...set.files.keys()].map((path) => path.slice(0, path.indexOf("/") + 1)));
  return topFolders.size === 1 ? [...topFolders][0] : "";
}

export function titleOf(model: ChosenModel): string {
  return model.repository ? `hf:${model.repository}/${model.path}` : model.path;
}

/** macOS writes a file `._NAME` beside each file that it copies to another kind of disk. */
export function modelPaths(set: FileSet): string[] {
  const isModel = (path: string) => /\.onnx$/i.test(path) && !fileNameOf(path).startsWith("._");
  return [...set.files.keys()].filter(isModel).sort();
}

/** The model to take without asking: the only one, or the one with the usual name. */
export function obviousModel(paths: string[], folder: string): string | undefined {
  if (paths.length === 1) return paths[0];
  return [`${folder}model.onnx`, `${folder}onnx/model.onnx`].find((path) => paths.includes(path));
}

/** A config lies beside its model, or above the model's folder `onnx`. */
export function findConfig(model: ChosenModel, name: string): ListedFile | undefined {
  const folder = folderOf(model.path);
  const above = folder.replace(/(^|\/)onnx\/$/, "$1");
  return model.files.get(folder + name) ?? model.files.get(above + name);
}

/** The file of external data at a location that the model names. */
export function findData(model: ChosenModel, location: string): ListedFile | undefined {
  return model.files.get(folderOf(model.path) + location.replace(/^(\.\/)+/, ""));
}
