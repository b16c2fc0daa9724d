// Only a page may ask for persistent storage. A page that runs llamatab in a worker imports this
// module, and the worker's requests reach it through the channel.
const channel = new BroadcastChannel(import.meta.url);

export function askToPersist() {
  if (navigator.storage?.persist) navigator.storage.persist().catch(() => {});
  else channel.postMessage("persist");
}

if ("document" in globalThis && "storage" in navigator) channel.onmessage = askToPersist;
