// Used both by the storage worker and by the thread that runs Python.

/** @param {string[]} names @param {boolean} create */
export async function folderHandle(names, create) {
  let folder = await navigator.storage.getDirectory();
  for (const name of names) folder = await folder.getDirectoryHandle(name, { create });
  return folder;
}

/** @param {string} path @param {boolean} create */
export async function parentAndName(path, create) {
  const names = path.split("/");
  return { parent: await folderHandle(names.slice(0, -1), create), name: names[names.length - 1] };
}

/** @param {string} path @param {boolean} create */
export async function fileHandle(path, create) {
  const { parent, name } = await parentAndName(path, create);
  return parent.getFileHandle(name, { create });
}

/** @param {Response} response */
export function headersOf(response) {
  return Object.fromEntries(response.headers);
}

/** @type {Record<string, string>} */
const importers = {};

/** @param {string} name A module in this folder. */
export function startWorker(name) {
  const url = new URL(name, import.meta.url);
  if (url.origin === self.origin) return new Worker(url, { type: "module" });
  // A page cannot start a worker from another origin, but a worker of its own can import one.
  const script = new Blob([`import ${JSON.stringify(url.href)};`], { type: "text/javascript" });
  importers[name] ??= URL.createObjectURL(script);
  return new Worker(importers[name], { type: "module" });
}
