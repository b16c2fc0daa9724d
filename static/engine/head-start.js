// Loads the model that the last visit left loaded, while Python boots. Python never relies on this:
// it orders a load as usual, and is given the early one only if the two orders are the same.

import { getFile, joinFiles } from "../storage/client.js";
import { Bridge } from "./bridge.js";

/** @typedef {import("./launch.js").Order} Order */

const site = new URL("../", import.meta.url);
const HINT = new URL("last-load/v1", site);
const PATIENCE_MS = 30_000;

/** Where the hint is kept. Only the app keeps one. @type {Promise<Cache> | undefined} */
let hints;
/** @type {{hint: string, bridge: Bridge, timer: ReturnType<typeof setTimeout>} | undefined} */
let spare;
let isLate = false;
/** The hint of each model that is loaded, oldest first. @type {Map<Bridge, string>} */
const loadedModels = new Map();

/** @param {any} blob @returns {{path?: string, size: number, lastModified?: number}[]} */
const partsOf = (blob) => blob.parts ?? [blob];

/** An order as JSON, with enough of each file to find it again and to see any change.
 * @param {Order} order */
function hintFor(order) {
  const fields = (/** @type {Blob} */ blob) =>
    partsOf(blob).map(({ path, size, lastModified }) => ({ path, size, lastModified }));
  return JSON.stringify(order, (_, value) => (value instanceof Blob ? fields(value) : value));
}

/** @param {string} hint @returns {Promise<Order>} */
async function orderFrom(hint) {
  const order = JSON.parse(hint);
  for (const files of [order.blobs, order.extras]) {
    const finding = Object.keys(files).map(async (key) => {
      const paths = files[key].map((/** @type {{path: string}} */ part) => part.path);
      files[key] = joinFiles(await Promise.all(paths.map(getFile)));
    });
    await Promise.all(finding);
  }
  return order;
}

/** Resolves once the load can go on without this thread. It is only a head start, so any failure
 * is passed over. */
export async function startEarly() {
  try {
    hints = caches.open(`llamatab${encodeURIComponent(site.pathname)}:engine`);
    const cache = await hints;
    const hint = await (await cache.match(HINT))?.text();
    if (!hint) return;
    await cache.delete(HINT); // If this load kills the tab, the next visit must not repeat it.
    const order = await orderFrom(hint);
    if (isLate || hintFor(order) !== hint) return;
    const giveUp = () => takeSpare()?.bridge.end("nobody wanted it");
    spare = { hint, bridge: new Bridge(order), timer: setTimeout(giveUp, PATIENCE_MS) };
    spare.bridge.loaded.catch(giveUp);
    await spare.bridge.underWay;
  } catch {}
}

/** The engine that was started early if it fits, or else a new one. @param {Order} order */
export function bridgeFor(order) {
  const [early, hint] = [takeSpare(), hintFor(order)];
  const fits = early?.hint === hint && !early.bridge.ended;
  if (!fits) early?.bridge.end("another model was wanted");
  const bridge = fits ? early.bridge : new Bridge(order);
  bridge.startedEarly = fits;
  const parts = [...order.blobs, ...Object.values(order.extras)].flatMap(partsOf);
  if (!order.config.embeddings && parts.every(({ path }) => path)) remember(bridge, hint);
  return bridge;
}

function takeSpare() {
  const taken = spare;
  clearTimeout(taken?.timer);
  [spare, isLate] = [undefined, true];
  return taken;
}

/** Keeps a model's hint for as long as it is loaded. @param {Bridge} bridge @param {string} hint */
async function remember(bridge, hint) {
  try {
    await bridge.loaded;
  } catch {
    return;
  }
  loadedModels.set(bridge, hint);
  storeHint();
  await bridge.over;
  loadedModels.delete(bridge);
  storeHint();
}

function storeHint() {
  const [hint] = loadedModels.values();
  const store = async (/** @type {Cache} */ cache) =>
    hint ? cache.put(HINT, new Response(hint)) : cache.delete(HINT);
  hints?.then(store).catch(() => {});
}
