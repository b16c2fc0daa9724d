// Starts Python with the library and the app importable. Runs in a module worker.

const site = new URL("./", import.meta.url);

/** @param {string} path */
async function fetchBytes(path) {
  const response = await fetch(new URL(path, site));
  if (!response.ok) throw new Error(`${response.url} answered ${response.status}.`);
  return new Uint8Array(await response.arrayBuffer());
}

/** @param {Promise<void>} [first] Ends before Python takes this thread, which it keeps for long.
 * @returns {Promise<import("pyodide").PyodideAPI>} */
export async function bootPython(first) {
  const loader = import(new URL("runtime/pyodide/pyodide.mjs", site).href);
  const settings = { env: { LLAMATAB_SITE: site.href }, fsInit: async () => first };
  const [code, pyodide] = await Promise.all([
    fetchBytes("runtime/python/llamatab.zip"),
    loader.then(({ loadPyodide }) => loadPyodide(settings)),
  ]);
  // Importing straight from the archive unpacks only the modules that are used.
  pyodide.FS.writeFile("/llamatab.zip", code);
  pyodide.runPython("__import__('sys').path.append('/llamatab.zip')");
  pyodide.pyimport("llamatab.browser.quick_imports").install("/llamatab.zip");
  return pyodide;
}
