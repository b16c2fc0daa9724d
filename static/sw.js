// Serves one release of the site from a cache, with the headers that threads need.
// Model weights are not part of a release: they go from the network straight to OPFS.

/** @typedef {{sha256: string, size: number, part: "core" | "main" | "compat" | "extra"}} Entry */
/** @type {{id: string, files: Record<string, Entry>}} */
const release = JSON.parse("$RELEASE"); // filled in by the site builder

const worker = /** @type {ServiceWorkerGlobalScope} */ (/** @type {unknown} */ (self));
const site = new URL("./", worker.location.href);
const openCache = () => caches.open(`llamatab${encodeURIComponent(site.pathname)}:files`);

// Browsers refuse these under any other type, and some hosts do not know them.
/** @type {Record<string, string>} */
const TYPES = { js: "text/javascript", mjs: "text/javascript", wasm: "application/wasm" };

/** @type {Map<string, Promise<Response>>} */
const downloads = new Map();

/** @param {string} address @returns {string | undefined} its path, if it is in this release */
function pathOf(address) {
  const { origin, pathname } = new URL(address);
  if (origin !== site.origin || !pathname.startsWith(site.pathname)) return undefined;
  const path = pathname.slice(site.pathname.length).replace(/(^|\/)$/, "$1index.html");
  return Object.hasOwn(release.files, path) ? path : undefined;
}

// The hash is part of the address, so releases share unchanged files and no proxy's copy is stale.
/** @param {string} path */
const keyOf = (path) => `${site}${path}?${encodeURIComponent(release.files[path].sha256)}`;

/** @param {string} path @returns {Promise<Response>} rejects unless the bytes are this release's */
async function download(path) {
  // Hosts inject snippets into pages, so a page is recognised by the release that it names.
  const isPage = path.endsWith(".html");
  const integrity = isPage ? "" : `sha256-${release.files[path].sha256}`;
  const response = await fetch(keyOf(path), { integrity, cache: "no-store" });
  const body = await response.blob();
  if (!response.ok || (isPage && !(await body.text()).includes(release.id))) {
    throw new Error(`${path} belongs to another release`);
  }
  const verified = new Response(body, {
    headers: {
      "Content-Type": TYPES[path.split(".").pop() ?? ""] ?? body.type,
      "Cross-Origin-Opener-Policy": "same-origin",
      "Cross-Origin-Embedder-Policy": "require-corp",
      // A worker takes its policy from its script. The hub refuses web-llm under some Referers.
      "Referrer-Policy": "no-referrer",
    },
  });
  // With storage full the site still works online, and `missing` goes on listing this file.
  await (await openCache()).put(keyOf(path), verified.clone()).catch(() => {});
  return verified;
}

/** @param {string} path */
async function obtain(path) {
  const cached = await (await openCache()).match(keyOf(path));
  if (cached) return cached;
  const running = downloads.get(path) ?? download(path).finally(() => downloads.delete(path));
  downloads.set(path, running);
  return (await running).clone();
}

async function cachedKeys() {
  return (await (await openCache()).keys()).map((request) => request.url);
}

async function openTabs() {
  const tabs = await worker.clients.matchAll({ type: "window", includeUncontrolled: true });
  return tabs.filter((tab) => pathOf(tab.url));
}

/** An update counts as installed only once it can do offline what the last release could. */
async function prefetchUpdate() {
  const used = new Set((await cachedKeys()).map(pathOf));
  for (const [path, { part }] of Object.entries(release.files)) {
    if (part === "core" || used.has(path)) await obtain(path);
  }
}

async function dropOtherReleases() {
  const wanted = new Set(Object.keys(release.files).map(keyOf));
  const cache = await openCache();
  for (const key of await cachedKeys()) if (!wanted.has(key)) await cache.delete(key);
}

/** @param {string} path */
async function respond(path) {
  try {
    return await obtain(path);
  } catch {
    for (const tab of await openTabs()) tab.postMessage({ unavailable: path });
    worker.registration.update().catch(() => {});
    return new Response(
      `${path} is not saved for offline use, and the host is unreachable or has a newer release. ` +
        "Connect, close this site's tabs, and open it again.",
      { status: 503 },
    );
  }
}

/** What pages may ask. @type {Record<string, (argument: string) => Promise<unknown>>} */
const requests = {
  async missing(engine) {
    const present = new Set(await cachedKeys());
    return Object.entries(release.files)
      .filter(([path, { part }]) => ["core", engine].includes(part) && !present.has(keyOf(path)))
      .map(([path, { size }]) => ({ path, size }));
  },
  save: async (path) => (await obtain(path)).ok,
  async takeOver() {
    // Another tab would go on with old code in memory and new files on demand.
    if ((await openTabs()).length > 1) return false;
    await worker.skipWaiting();
    return true;
  },
};

// A first install fetches nothing, so that the reload which gains isolation comes at once.
worker.addEventListener("install", (event) => {
  if (worker.registration.active) event.waitUntil(prefetchUpdate());
});

worker.addEventListener("activate", (event) => {
  event.waitUntil(dropOtherReleases().then(() => worker.clients.claim()));
});

worker.addEventListener("fetch", (event) => {
  const path = pathOf(event.request.url);
  if (path && event.request.method === "GET") event.respondWith(respond(path));
});

worker.addEventListener("message", (event) => {
  const answer = requests[event.data.name](event.data.argument).catch(() => false);
  event.waitUntil(answer.then((value) => event.ports[0].postMessage(value)));
});
