// Starts the engine's worker while Python boots, in the shape that it had on the last visit.

import { Launch } from "./launch.js";

/** @typedef {import("./launch.js").Shape} Shape */

const site = new URL("../", import.meta.url);
const HINT = new URL("engine-shape/v1", site);
const PATIENCE_MS = 30_000;

/** Where the shape is kept. Only the app keeps it. @type {Promise<Cache> | undefined} */
let hints;
/** @type {{shape: string, launch: Launch, timer: ReturnType<typeof setTimeout>} | undefined} */
let spare;
let isLate = false;

/** It is only a head start, so any failure is passed over. */
export async function startEarly() {
  try {
    hints = caches.open(`llamatab${encodeURIComponent(site.pathname)}:engine`);
    const cache = await hints;
    const shape = await (await cache.match(HINT))?.text();
    if (!shape || isLate) return;
    import("./bridge.js").catch(() => {}); // Python will want it first of all
    const giveUp = () => {
      takeSpare()?.launch.end();
      cache.delete(HINT);
    };
    spare = {
      shape,
      launch: new Launch(JSON.parse(shape)),
      timer: setTimeout(giveUp, PATIENCE_MS),
    };
  } catch {}
}

/** The worker that was started early if it fits, or else a new one. @param {Shape} wanted */
export function launchFor({ compat, kernels, threads, gpu }) {
  const shape = JSON.stringify({ compat, kernels, threads, gpu });
  hints?.then((cache) => cache.put(HINT, new Response(shape))).catch(() => {});
  const early = takeSpare();
  if (early?.shape === shape && !early.launch.isOver) return { launch: early.launch, early: true };
  early?.launch.end();
  return { launch: new Launch(JSON.parse(shape)), early: false };
}

function takeSpare() {
  const taken = spare;
  clearTimeout(taken?.timer);
  [spare, isLate] = [undefined, true];
  return taken;
}
