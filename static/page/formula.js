// A formula as a widget. Python gives its TeX as data-source, and data-mode="inline" or "display".

/** @param {string} name */
const vendored = (name) => new URL(`../runtime/vendor/${name}`, import.meta.url).href;

const sheet = Object.assign(document.createElement("link"), {
  rel: "stylesheet",
  href: vendored("katex.css"),
});
const styled = new Promise((onload, onerror) => Object.assign(sheet, { onload, onerror }));
document.head.append(sheet);
/** @type {[typeof import("katex"), unknown]} */
const [katex] = await Promise.all([import(vendored("katex.js")), styled]);

/** @param {HTMLElement} element */
function layOut(element) {
  const { source = "", mode } = element.dataset;
  try {
    katex.render(source, element, {
      displayMode: mode === "display",
      strict: "ignore",
      maxSize: 20,
      macros: { "\\label": "\\@firstoftwo{}" },
      // Links, pictures and HTML: KaTeX would print the command's name and drop its content.
      trust({ command }) {
        throw new Error(`${command} is not allowed`);
      },
    });
  } catch {
    element.textContent = source;
  }
}

/** @param {HTMLElement} element */
export function mount(element) {
  let shown = "";
  function update() {
    const wanted = `${element.dataset.mode} ${element.dataset.source}`;
    if (wanted !== shown) layOut(element);
    shown = wanted;
  }
  update();
  return { update };
}
