// The files of a drop. Those in a folder are named by their paths.

/** @param {FileSystemDirectoryEntry} folder @returns {Promise<File[]>} */
async function filesIn(folder) {
  const reader = folder.createReader();
  const files = [];
  for (;;) {
    /** @type {any[]} A reader gives its entries about a hundred at a time. */
    const entries = await new Promise((done) => reader.readEntries(done, () => done([])));
    if (!entries.length) return files.flat().sort((a, b) => a.name.localeCompare(b.name));
    for (const entry of entries) {
      // Python leaves out hidden files. These folders are too large even to list.
      if (entry.name.startsWith(".") || entry.name === "node_modules") continue;
      files.push(entry.isDirectory ? await filesIn(entry) : [await fileOf(entry)]);
    }
  }
}

/**
 * One that cannot be opened is empty, and so is named to the user.
 * @param {FileSystemFileEntry} entry
 */
async function fileOf(entry) {
  const content = await new Promise((done) => entry.file(done, () => done("")));
  return new File([content], entry.fullPath.slice(1));
}

/** Call it during the event, after which the transfer is empty. @param {DataTransfer} transfer */
export async function droppedFiles(transfer) {
  const found = [...transfer.items]
    .filter((item) => item.kind === "file")
    .map((item) => {
      const entry = /** @type {FileSystemDirectoryEntry | null} */ (item.webkitGetAsEntry());
      return entry?.isDirectory ? filesIn(entry) : (item.getAsFile() ?? []);
    });
  return (await Promise.all(found)).flat();
}
