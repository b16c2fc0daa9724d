// Tells a reload or a closed tab from a crash, which gets no `pagehide`.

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
