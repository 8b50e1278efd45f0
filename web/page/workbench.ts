/** The steps from some files to a report: choosing a model, opening it, sizing its inputs and running a task. */

import { Activity } from "./activity.js";
import { byId, element, formatBytes, setText } from "./elements.js";
import { Failure } from "./failure.js";
import { type FileSet, commonFolder, fileNameOf, folderOf, modelPaths, obviousModel, titleOf } from "./file-set.js";
import { listRepository, namedModel } from "./hub.js";
import { parseHubAddress } from "./hub-address.js";
import { InputsForm } from "./inputs-form.js";
import type { ModelRequest } from "./protocol.js";
import { ReportView } from "./report-view.js";
import { WorkerClient } from "./worker-client.js";

type State = "no model" | "lacks data" | "open" | "running a task";

const INPUT_FILE = /\.(npz|npy|safetensors|pb)$/i;
/** The files of inputs that nobody takes for a model. */
const NUMPY_FILE = /\.np[yz]$/i;
const TASK_TITLES = { profile: "Profiling", check: "Checking" };

export class Workbench {
  readonly #worker: WorkerClient = new WorkerClient((progress) => this.#activity.showProgress(progress));
  readonly #activity = new Activity((reason) => this.#worker.cancel(reason));
  readonly #inputs = new InputsForm(() => this.#changeInputs());
  readonly #report = new ReportView();
  readonly #choice = byId<HTMLSelectElement>("model-file");
  #set: FileSet = { files: new Map() };
  #model: ModelRequest | undefined;
  #lastModelId = 0;
  #state: State = "no model";

  /** Says which GPU this is, or what the browser lacks. Returns whether models can be run. */
  async start(): Promise<boolean> {
    setText(byId("device"), "Looking for the GPU…");
    try {
      const device = await this.#worker.call("describeDevice");
      setText(byId("device"), `GPU: ${device.name}`);
      byId("software").hidden = !device.isSoftware;
      byId("model").hidden = false;
      return true;
    } catch (error) {
      byId("device").hidden = true;
      this.#activity.fail(error);
      return false;
    }
  }

  /** Files with a model among them start afresh. Others may be the present model's data or inputs. */
  takeFiles(given: FileSet | Promise<FileSet>): void {
    this.#startOver("Loading the model", async (signal) => {
      const set = await given;
      signal.throwIfAborted();
      const paths = [...set.files.keys()];
      const models = modelPaths(set);
      const fileAt = (path: string) => set.files.get(path)!.source as File;

      if (models.length > 0) {
        const archives = paths.filter((path) => /^[^/]*\.npz$/i.test(path));
        this.#offer(set, models);
        if (archives.length === 1) this.#inputs.useFile(fileAt(archives[0]));
        await this.#open(obviousModel(models, commonFolder(set)));
      } else if (this.#model && this.#state === "lacks data") {
        for (const [path, file] of set.files) this.#set.files.set(folderOf(this.#model.path) + path, file);
        await this.#open(this.#model.path);
      } else if (paths.length !== 1) {
        throw new Failure("There is no .onnx file among these files.", "Drop or choose a model, with its external data.");
      } else if (this.#state !== "no model") {
        if (!INPUT_FILE.test(paths[0])) {
          const advice = "The model stays open. To open another, give its file the ending .onnx, and drop it with its data and its configs.";
          throw new Failure(`${paths[0]} is neither an .onnx file nor a file of inputs.`, advice);
        }
        this.useInputFile(fileAt(paths[0]));
      } else if (NUMPY_FILE.test(paths[0])) {
        throw new Failure(`${paths[0]} holds inputs, and no model is open.`, "Drop the model first, and then this file.");
      } else {
        // It may be a model under another name. If not, the importer says what it is.
        this.#offer(set, paths);
        await this.#open(paths[0]);
      }
    });
  }

  openFromHub(name: string): void {
    const endpoint = document.querySelector<HTMLMetaElement>("meta[name=hub]")!.content;
    this.#startOver("Loading the model", async (signal) => {
      const address = parseHubAddress(name, endpoint);
      const set = await listRepository(endpoint, address, signal);
      this.#offer(set, modelPaths(set));
      await this.#open(namedModel(set, address));
    });
  }

  /** Opens the model that is selected among several. */
  openChoice(): void {
    this.#startOver("Loading the model", () => this.#open(this.#choice.value));
  }

  useInputFile(file: File): void {
    this.#inputs.useFile(file);
    this.#changeInputs();
  }

  runTask(task: "profile" | "check"): void {
    const model = this.#model;
    const settings = this.#inputs.settings();
    if (!model || !settings || this.#state !== "open") return;
    void this.#activity.run(TASK_TITLES[task], async () => {
      this.#enter("running a task");
      try {
        const report = await this.#worker.call(task, model, settings);
        this.#report.show(report, `${fileNameOf(model.path).replace(/\.onnx$/i, "")}.${task}`);
      } finally {
        if (this.#state === "running a task") this.#enter("open");
      }
    });
  }

  #startOver(title: string, work: (signal: AbortSignal) => Promise<void>): void {
    this.#report.leave();
    this.#activity.cancel();
    void this.#activity.run(title, work);
  }

  #offer(set: FileSet, models: string[]): void {
    this.#set = set;
    this.#enter("no model");
    this.#inputs.useFile(undefined);
    const options = models.map((path) => {
      const { bytes } = set.files.get(path)!;
      const option = element("option", bytes === undefined ? path : `${path} (${formatBytes(bytes)})`);
      option.value = path;
      return option;
    });
    this.#choice.replaceChildren(...options);
    this.#choice.selectedIndex = -1;
    setText(byId("choice-label"), `Choose one of ${models.length} models`);
    byId("choice").hidden = models.length < 2;
  }

  /** Without a path it leaves the choice to the user. */
  async #open(path: string | undefined): Promise<void> {
    this.#enter("no model");
    if (path === undefined) {
      this.#choice.focus();
      return;
    }
    this.#choice.value = path;
    this.#lastModelId += 1;
    const model = { ...this.#set, path, id: this.#lastModelId };
    this.#model = model;
    try {
      this.#inputs.show(titleOf(model), await this.#worker.call("open", model));
    } catch (error) {
      if (error instanceof Failure && error.lacksData) this.#enter("lacks data");
      // Choosing the same model again must count as a change.
      else if (this.#model === model) this.#choice.selectedIndex = -1;
      throw error;
    }
    this.#enter("open");
    await this.#resolveInputs();
    byId("tasks").scrollIntoView({ block: "nearest" });
  }

  /** A task that is running would give the report of other inputs than those shown, so it ends. */
  #changeInputs(): void {
    if (this.#state === "running a task") this.#activity.cancel();
    void this.#activity.run("Preparing the inputs", () => this.#resolveInputs());
  }

  async #resolveInputs(): Promise<void> {
    const settings = this.#inputs.settings();
    if (!this.#model || !settings) return;
    try {
      this.#inputs.showResolved(await this.#worker.call("resolveInputs", this.#model, settings));
    } catch (error) {
      this.#inputs.showDeclared();
      throw error;
    }
  }

  #enter(state: State): void {
    this.#state = state;
    for (const id of ["inputs", "tasks"]) byId(id).hidden = state === "no model" || state === "lacks data";
    // A button that was disabled outright would lose the focus.
    for (const id of ["profile", "check"]) byId(id).ariaDisabled = String(state === "running a task");
  }
}
