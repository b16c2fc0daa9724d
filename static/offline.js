// The page's side of the service worker: isolation, saving for offline use, and updates.

/**
 * @typedef {object} OfflineState
 * @property {"saving" | "ready" | "incomplete" | "unavailable"} phase
 * @property {number} done bytes saved, of `total`
 * @property {number} total
 * @property {boolean} update a newer release is downloaded and waits for `applyUpdate`
 * @property {string[]} notices what is off and why, for the user
 */

const script = new URL("sw.js", import.meta.url).href;
const RELOADED = "reloaded for isolation";
const ACTIVATION_TIMEOUT_MS = 10_000;

const NO_WORKER =
  "Offline use is off: this browser allows no service worker here, as in some private windows.";
const ONE_THREAD =
  "The model runs on one thread, because this page is not cross-origin isolated. " +
  "Open it in a tab of its own in a normal window, or have its host send the isolation headers.";
const OTHER_TABS = "Close this site's other tabs, then update.";

/** @returns {Promise<never>} */
const never = () => new Promise(() => {});

/** @param {ServiceWorker} worker @param {string} name @param {string} [argument] */
function ask(worker, name, argument) {
  return new Promise((resolve) => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = ({ data }) => resolve(data);
    worker.postMessage({ name, argument }, [port2]);
  });
}

/** The build of the engine that this browser will load. */
async function engineBuild() {
  const { jspi, memory64 } = (await import("./engine/bridge.js")).features();
  return jspi && memory64 ? "main" : "compat";
}

/** @returns {Promise<ServiceWorkerRegistration | undefined>} once active; nothing if it cannot be */
async function register() {
  try {
    const { serviceWorker } = navigator;
    const known = await serviceWorker.getRegistration(script);
    // `register` would wait behind an update that is being downloaded.
    if (known?.active?.scriptURL === script) return known;
    const claimed = new Promise((resolve) => {
      serviceWorker.addEventListener("controllerchange", resolve, { once: true });
    });
    const registration = await serviceWorker.register(script);
    const next = registration.installing ?? registration.waiting;
    if (next) {
      // Firefox may tell of the claim while the registration still shows no active worker.
      const active = new Promise((resolve) => {
        next.addEventListener("statechange", () => registration.active && resolve(next));
      });
      const late = new Promise((resolve) => setTimeout(resolve, ACTIVATION_TIMEOUT_MS));
      await Promise.race([Promise.all([claimed, active]), late]);
    }
    return registration.active ? registration : undefined;
  } catch {
    return undefined;
  }
}

/** Reloads to pass through the service worker, unless that was just tried and did not help. */
async function isolate() {
  // Not sessionStorage: this reload changes process, and Chromium then gives stale values.
  if (history.state === RELOADED) return history.replaceState(null, "");
  if (crossOriginIsolated) return;
  history.replaceState(RELOADED, "");
  location.reload();
  await never();
}

/**
 * Call before anything else: it may reload the page, once, and then never resolves.
 * @param {(state: OfflineState) => void} [onState]
 */
export async function startOffline(onState = () => {}) {
  if (!isSecureContext) await never(); // preflight.js explains
  const registration = await register();
  if (registration) await isolate();

  const lasting = [
    ...(registration ? [] : [NO_WORKER]),
    ...(crossOriginIsolated ? [] : [ONE_THREAD]),
  ];
  /** @type {OfflineState} */
  let state = {
    phase: registration ? "saving" : "unavailable",
    done: 0,
    total: 0,
    update: false,
    notices: lasting,
  };
  /** @param {Partial<OfflineState>} change */
  function report(change) {
    state = { ...state, ...change };
    onState(state);
  }

  let started = false;
  let cannotStart = false;

  /** Fetches what has not been needed yet. Call once the page is usable, and to retry. */
  async function save() {
    started = true;
    const worker = registration?.active;
    if (!worker) return;
    /** @returns {Promise<{path: string, size: number}[] | false>} */
    const missing = () =>
      engineBuild().then(
        (build) => ask(worker, "missing", build),
        () => false,
      );
    const files = (await missing()) || [];
    const total = files.reduce((sum, { size }) => sum + size, 0);
    let done = 0;
    for (const { path, size } of files) {
      report({ phase: "saving", done, total });
      if (!(await ask(worker, "save", path))) break;
      done += size;
    }
    const left = await missing();
    report({ phase: left && !left.length ? "ready" : "incomplete", done, total });
  }

  /** Switches to the waiting release and reloads, unless other tabs still run this one. */
  async function applyUpdate() {
    const next = registration?.waiting;
    if (!next) return;
    next.addEventListener("statechange", () => next.state === "activated" && location.reload());
    if (!(await ask(next, "takeOver"))) report({ notices: [...lasting, OTHER_TABS] });
  }

  function noteUpdate() {
    registration?.installing?.addEventListener("statechange", noteUpdate, { once: true });
    report({ update: Boolean(registration?.waiting) });
    // A release that was replaced before it was saved whole has no page to offer the update on.
    if (cannotStart) applyUpdate();
  }

  if (registration) {
    registration.addEventListener("updatefound", noteUpdate);
    navigator.serviceWorker.onmessage = () => {
      cannotStart = !started;
      noteUpdate();
    };
    addEventListener("online", () => started && save());
    document.addEventListener("visibilitychange", () => {
      if (!document.hidden) registration.update().catch(() => {});
    });
  }
  noteUpdate();
  return { save, applyUpdate };
}
