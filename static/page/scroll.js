// Keeps the end of the thread in view until the reader scrolls up.

const NEAR_END_PX = 24;

const scroller = /** @type {HTMLElement} */ (document.getElementById("scroller"));
const latest = /** @type {HTMLElement} */ (document.getElementById("latest"));
let following = true;
let lastTop = 0;

/** @param {boolean} follow */
export function setFollowing(follow) {
  following = follow;
  latest.hidden = follow;
  if (follow) scroller.scrollTop = scroller.scrollHeight;
  lastTop = scroller.scrollTop;
}

function noteScroll() {
  const top = scroller.scrollTop;
  // Growth moves the end away too, so only a move upwards counts as the reader's.
  if (scroller.scrollHeight - top - scroller.clientHeight < NEAR_END_PX) following = true;
  else if (top < lastTop) following = false;
  latest.hidden = following;
  lastTop = top;
}

scroller.addEventListener("scroll", noteScroll, { passive: true });
latest.addEventListener("click", () => setFollowing(true));

const observer = new ResizeObserver(() => {
  if (following) setFollowing(true);
});
observer.observe(scroller);
observer.observe(/** @type {Element} */ (scroller.firstElementChild));
