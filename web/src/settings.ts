/** The settings that are read when the device opens. Users reach them through `env`. */

export const gpuSettings = {
  /** Keeps to WebGPU's default limits, and uses no optional feature. */
  portable: false,
  /** The kernels and features to turn off, by the names that the command's `--disable` takes. */
  disable: [] as string[],
  /** Makes it an error if an op would be computed on the host. */
  strict: false,
};

export const moduleSettings: {
  /** Where `native_bg.wasm` is, if it is not beside the package's scripts. */
  url?: string | URL;
  /** The same for `tokenizer-native_bg.wasm`, which only a language model needs. */
  tokenizerUrl?: string | URL;
} = {};
