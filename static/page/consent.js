// The chat box's first page. Nothing large is fetched until the visitor has agreed to its terms.

const key = `llamatab${encodeURIComponent(new URL("./", location.href).pathname)}:box-agreed`;
const terms = document.getElementById("terms")?.textContent ?? "";
const start = () => location.replace("./#/box");

try {
  if (localStorage.getItem(key) === terms) start();
} catch {
  document
    .getElementById("keeping")
    ?.replaceChildren("This browser stores nothing for the box, so that happens on each visit.");
}

document.getElementById("agree")?.addEventListener("click", () => {
  try {
    localStorage.setItem(key, terms);
  } catch {
    // The question comes again on the next visit.
  }
  start();
});
