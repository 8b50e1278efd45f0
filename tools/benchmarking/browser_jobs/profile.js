// @ts-check
// Profiles a model as a user would, with whatever timestamps the browser gives.

import { fetchWorkload, hostFeeds, importKernscope } from "./workload.js";

/** @param {{workload: import("./workload.js").Description}} job */
export async function main(job) {
  const workload = await fetchWorkload(job.workload);
  const kernscope = await importKernscope();
  const session = await kernscope.InferenceSession.create(workload.model);
  const profile = await session.profile(hostFeeds(kernscope, workload.inputs));
  return profile.toJSON();
}
