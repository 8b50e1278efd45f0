// @ts-check
// Calls the script that job_server.py names, and sends back its result or its error.

/** @param {{result: unknown} | {error: string}} outcome */
const finish = (outcome) => fetch("outcome", { method: "POST", body: JSON.stringify(outcome) });

try {
  const call = await (await fetch("call.json")).json();
  const script = await import(`./${call.script}`);
  await finish({ result: await script.main(call.arguments) });
} catch (error) {
  await finish({ error: String(error) });
}

export {};
