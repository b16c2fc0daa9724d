// Starts Python with the library and the app importable. Runs in a module worker.

const site = new URL("./", import.meta.url);

// zipimport unpacks each module twice in a row, the first time only to learn the name of its file.
const PREPARE_IMPORTS = `
import functools, sys, zipimport
zipimport._get_module_code = functools.lru_cache(1)(zipimport._get_module_code)
sys.path.append("/llamatab.zip")
`;

/** @param {string} path */
async function fetchBytes(path) {
  const response = await fetch(new URL(path, site));
  if (!response.ok) throw new Error(`${response.url} answered ${response.status}.`);
  return new Uint8Array(await response.arrayBuffer());
}

/** @returns {Promise<import("pyodide").PyodideAPI>} */
export async function bootPython() {
  const loader = import(new URL("runtime/pyodide/pyodide.mjs", site).href);
  const [code, pyodide] = await Promise.all([
    fetchBytes("runtime/python/llamatab.zip"),
    loader.then(({ loadPyodide }) => loadPyodide({ env: { LLAMATAB_SITE: site.href } })),
  ]);
  // Importing straight from the archive unpacks only the modules that are used.
  pyodide.FS.writeFile("/llamatab.zip", code);
  pyodide.runPython(PREPARE_IMPORTS, { globals: pyodide.toPy({}) });
  return pyodide;
}
