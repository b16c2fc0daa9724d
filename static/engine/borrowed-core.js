// Tells engines that have a thread on every core when this tab needs a core for something else.
// Left to the operating system, that work would push out a thread which all the others wait for.

const scope = /** @type {any} */ (self);

/** @type {Int32Array | undefined} */
let flag;
let isBusy = false;
/** @type {ReturnType<typeof setTimeout> | undefined} */
let timer;

function publish() {
  if (flag) Atomics.store(flag, 0, Number(isBusy || timer !== undefined));
}

/** Not zero while a core is wanted. None if the browser cannot tell when a thread is idle. */
export function coreWanted() {
  if (!scope.scheduler?.postTask) return undefined;
  flag ??= new Int32Array(new SharedArrayBuffer(4));
  return flag;
}

/** Keeps a core until this thread has nothing more to do. */
export function borrowUntilIdle() {
  if (!flag || isBusy) return;
  isBusy = true;
  publish();
  const giveBack = () => {
    isBusy = false;
    publish();
  };
  scope.scheduler.postTask(giveBack, { priority: "background" });
}

/** Keeps a core for other threads, whose end cannot be seen from here. @param {number} ms */
export function borrowFor(ms) {
  if (!flag) return;
  clearTimeout(timer);
  timer = setTimeout(() => {
    timer = undefined;
    publish();
  }, ms);
  publish();
}
