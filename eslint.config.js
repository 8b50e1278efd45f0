// @ts-check

import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

const PROFILER = "crates/kernscope-profiler/src/page";

/** The scripts that have no type annotations, and are neither linted nor checked. The list may only shrink. */
const UNCHECKED = [
  `${PROFILER}/parts/{chart,data,elements,format,frame,numbers,pen,state,table,theme,zoom}.js`,
  `${PROFILER}/profile/{flame,items,kernels,lanes,main,memory,roofline,summary,timeline,wgsl}.js`,
  "crates/kernscope-debug/src/page/{findings,main,plots,steps}.js",
];

/** @type {import("eslint").Rule.RuleModule} */
const requireTypeCheck = {
  create: (context) => ({
    Program(node) {
      if (context.sourceCode.text.startsWith("// @ts-check")) return;
      context.report({ node, message: "Start the file with `// @ts-check`, or tsc passes over it." });
    },
  }),
};

export default [
  { ignores: ["target/", `${PROFILER}/graph/dagre/`, ...UNCHECKED] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    linterOptions: { reportUnusedDisableDirectives: "error" },
    plugins: { kernscope: { rules: { "require-type-check": requireTypeCheck } } },
    rules: {
      "kernscope/require-type-check": "error",
      eqeqeq: ["error", "always", { null: "ignore" }],
      "no-var": "error",
      "one-var": ["error", "never"],
      "prefer-const": "error",
    },
  },
  ...typescript.configs.recommended.map((config) => ({ ...config, files: ["**/*.ts"] })),
  {
    files: ["**/*.ts"],
    rules: {
      "kernscope/require-type-check": "off",
      // onnxruntime-web has types under the names of its classes, as in `Tensor.Type`.
      "@typescript-eslint/no-namespace": ["error", { allowDeclarations: true }],
    },
  },
];
