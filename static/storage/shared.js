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
