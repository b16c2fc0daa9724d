// The chat box's first page. Nothing large is fetched until the visitor has agreed to its terms.

const key = `llamatab${encodeURIComponent(new URL("./", location.href).pathname)}:box-agreed`;
const terms = document.getElementById("terms")?.textContent ?? "";
const start = () => location.replace("./?box");

try {
  if (localStorage.getItem(key) === terms) start();
} catch {
  // A frame that may store nothing asks each time.
}

document.getElementById("agree")?.addEventListener("click", () => {
  try {
    localStorage.setItem(key, terms);
  } finally {
    start();
  }
});
