/** Fetches and compiles one of the package's WebAssembly files. */

/** `beside` is where the file lies in the package, and `elsewhere` is where the user says that it is served from. */
export async function fetchModule(beside: URL, elsewhere: string | URL | undefined): Promise<WebAssembly.Module> {
  // Up to version 7, Vite's development server moves a package's scripts and leaves its other files.
  const url = elsewhere ?? beside.href.replace("/node_modules/.vite/deps/", "/node_modules/kernscope/");
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${response.url}: status ${response.status}`);
  if (response.headers.get("Content-Type") === "application/wasm") return WebAssembly.compileStreaming(response);
  return WebAssembly.compile(await response.arrayBuffer());
}
