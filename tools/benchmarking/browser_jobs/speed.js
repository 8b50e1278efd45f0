// @ts-check
// Times models in some of the modes of modes.js, and uploads the last output of each.

import { main as describeAdapter } from "./adapter.js";
import { MODES } from "./modes.js";
import { fetchWorkload } from "./workload.js";

/**
 * @import { Description, Workload } from "./workload.js"
 * @typedef {{warmUpSeconds: number, timedSeconds: number, minRuns: number}} Rule
 */

/**
 * Gives the figures, or the error, of each `workload/mode`.
 * @param {{workloads: Description[], modes: string[], rule: Rule}} job
 */
export async function main({ workloads, modes, rule }) {
  // The browser starts its GPU process for the first adapter, which no runtime should be charged for.
  const adapter = await describeAdapter();
  if (adapter.isSoftware) throw new Error("the browser no longer has the GPU");

  /** @type {Record<string, object>} */
  const results = {};
  for (const description of workloads) {
    const workload = await fetchWorkload(description);
    for (const mode of modes) {
      const key = `${workload.name}/${mode}`;
      try {
        const { output, ...figures } = await measure(workload, mode, rule);
        await fetch(key, { method: "POST", body: new Blob([output]) });
        results[key] = figures;
      } catch (error) {
        results[key] = { error: String(error) };
      }
    }
  }
  return results;
}

/**
 * @param {Workload} workload
 * @param {string} mode
 * @param {Rule} rule
 */
async function measure(workload, mode, rule) {
  const start = performance.now();
  const runner = await MODES[mode](workload);
  try {
    await runner.run();
    const firstOutputMs = performance.now() - start;
    await durationsMs(runner.run, rule.warmUpSeconds, 1);
    const runsMs = await durationsMs(runner.run, rule.timedSeconds, rule.minRuns);
    return { firstOutputMs, runsMs, output: await runner.run() };
  } finally {
    await runner.release();
  }
}

/**
 * @param {() => Promise<unknown>} run
 * @param {number} seconds
 * @param {number} minRuns
 */
async function durationsMs(run, seconds, minRuns) {
  const samples = [];
  const deadline = performance.now() + 1e3 * seconds;
  while (performance.now() < deadline || samples.length < minRuns) {
    const start = performance.now();
    await run();
    samples.push(performance.now() - start);
  }
  return samples;
}
