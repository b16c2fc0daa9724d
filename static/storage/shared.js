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

/**
 * `fetch` for model files and listings. The headers that it gives describe the decoded body.
 * @param {string} url @param {RequestInit & {headers: Record<string, string>}} init
 */
export async function fetchFile(url, init) {
  // The hub answers 404 to some hosts' Referer, and a page's own policy does not reach workers.
  const ask = (headers = init.headers) =>
    fetch(url, { ...init, headers, cache: "no-store", referrerPolicy: "no-referrer" });
  /** @param {Response} response */
  const described = (response) => ({ response, headers: Object.fromEntries(response.headers) });
  try {
    return described(await ask());
  } catch (error) {
    const { Range, ...others } = init.headers;
    if (!Range || !(error instanceof TypeError)) throw error;
    // A Range rules out compression, and Chromium fails if the host compresses all the same.
    const whole = described(await ask(others));
    // The network may instead have only just come back, and then a download must not start again.
    const ranged = await ask().catch(() => undefined);
    if (ranged) {
      whole.response.body?.cancel().catch(() => {});
      return described(ranged);
    }
    delete whole.headers["content-length"];
    return whole;
  }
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
