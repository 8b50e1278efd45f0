// @ts-check
// Says which adapter the browser gives to a page.

export async function main() {
  const adapter = await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new Error("there is no WebGPU adapter");
  const { vendor, architecture, isFallbackAdapter } = adapter.info;
  return {
    name: `${vendor} ${architecture}`.trim(),
    isSoftware: isFallbackAdapter,
    browser: navigator.userAgent.match(/Chrome\/(\d+)/)?.[1],
  };
}
