// What happens when the page is left. A reload or a closed tab gets `pagehide`, and a crash none.

/** Whether the site's last page ended in good order. Call once. */
export function watchDeparture() {
  try {
    const wasOrderly = localStorage.getItem(import.meta.url) !== null;
    const stay = () => localStorage.removeItem(import.meta.url);
    stay();
    addEventListener("pageshow", stay);
    addEventListener("pagehide", () => localStorage.setItem(import.meta.url, ""));
    return wasOrderly;
  } catch {
    return false; // Storage is blocked.
  }
}

/** A name for this tab that outlives a reload. Call once. */
export function nameTab() {
  let name = crypto.getRandomValues(new Uint32Array(1))[0].toString(36);
  try {
    name = sessionStorage.getItem(import.meta.url) ?? name;
    // It is stored only while the page is away, because a duplicated tab gets a copy of the storage.
    const take = () => sessionStorage.removeItem(import.meta.url);
    take();
    addEventListener("pageshow", take);
    addEventListener("pagehide", () => sessionStorage.setItem(import.meta.url, name));
  } catch {
    // Storage is blocked, so nothing outlives a reload.
  }
  return name;
}

/** @param {{any: boolean}} unsaved whether leaving would lose something, so the browser asks first */
export function guardDeparture({ any }) {
  window.onbeforeunload = any ? (event) => event.preventDefault() : null;
}
