// Forwards DOM events to the Python actions that `data-on-*` attributes name.
import { droppedFiles } from "./folders.js";

// An on-screen keyboard has no Shift+Enter, and covers half the page whenever a box has the focus.
export const touchOnly = matchMedia("(pointer: coarse) and (hover: none)");

/** @param {HTMLFormElement | null | undefined} form */
function readForm(form) {
  /** @type {Record<string, string | boolean>} */
  const values = {};
  for (const control of /** @type {Iterable<HTMLInputElement>} */ (form?.elements ?? [])) {
    if (!control.name || (control.type === "radio" && !control.checked)) continue;
    values[control.name] = control.type === "checkbox" ? control.checked : control.value;
  }
  return values;
}

/**
 * @param {Event} event
 * @param {string} selector
 * @returns {any}
 */
function closest(event, selector) {
  return event.target instanceof Element ? event.target.closest(selector) : null;
}

/** @param {HTMLElement} button */
async function copyCode(button) {
  const code = button.closest(".code")?.querySelector("pre")?.textContent;
  await navigator.clipboard.writeText(code ?? "");
  button.toggleAttribute("data-copied", true);
  setTimeout(() => button.removeAttribute("data-copied"), 1500);
}

/**
 * Opens the picker from a copy of the control, since a draw may replace it before the user chooses.
 * @param {HTMLInputElement} control
 */
function pickFiles(control) {
  document.getElementById("picker")?.remove();
  const copy = Object.assign(document.importNode(control), { id: "picker", hidden: true });
  document.body.appendChild(copy).click();
}

/** @param {import("./python.js").Python} python */
export function forwardEvents(python) {
  /**
   * @param {Event} event
   * @param {object} [details]
   * @param {File[]} [files]
   */
  function forward(event, details = {}, files = []) {
    const attribute = `data-on-${event.type}`;
    const element = closest(event, `[${attribute}]`);
    if (!element) return;
    const control = /** @type {any} */ (event.target);
    python.send(
      {
        type: event.type,
        action: element.getAttribute(attribute),
        value: String(control.value ?? element.value ?? ""),
        checked: Boolean(control.checked),
        form: readForm(element.closest("form")),
        ...details,
      },
      files,
    );
  }

  /**
   * @param {Event} event
   * @param {DataTransfer | null} transfer
   */
  async function forwardFiles(event, transfer) {
    if (!transfer?.files.length || !closest(event, `[data-on-${event.type}]`)) return;
    event.preventDefault();
    forward(event, {}, await droppedFiles(transfer));
  }

  document.addEventListener("click", (event) => {
    // Send and Stop take each other's place, so a double click would press both.
    if (event.detail > 1 && closest(event, "[data-one-click]")) return event.preventDefault();
    const question = closest(event, "[data-confirm]")?.dataset.confirm;
    if (question && !confirm(question)) return event.preventDefault();
    if (closest(event, "[data-copy]")) return copyCode(closest(event, "[data-copy]"));
    if (closest(event, "[type=file]:not(#picker)")) {
      event.preventDefault();
      return pickFiles(closest(event, "[type=file]"));
    }
    if (closest(event, "a[data-on-click]")) {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
    }
    forward(event);
    if (closest(event, "[data-stop]")) python.insist();
  });

  document.addEventListener("submit", (event) => {
    event.preventDefault();
    const form = /** @type {HTMLFormElement} */ (event.target);
    forward(event, { value: /** @type {HTMLButtonElement} */ (event.submitter)?.value ?? "" });
    if (form.hasAttribute("data-reset")) form.reset();
  });

  document.addEventListener("change", (event) => {
    const control = /** @type {HTMLInputElement} */ (event.target);
    forward(event, {}, [...(control.files ?? [])]);
    // Otherwise picking the same file again would fire no event.
    if (control.type === "file") control.value = "";
  });

  document.addEventListener("keydown", (event) => {
    // Safari ends the composition before the Enter that confirms it, and marks it with 229.
    if (event.isComposing || event.keyCode === 229 || event.defaultPrevented) return;
    const { key, shiftKey } = event;
    const box = closest(event, "[data-enter-submits]");
    if (closest(event, "[data-on-keydown]")?.dataset.keys?.split(" ").includes(key)) {
      event.preventDefault();
      forward(event, { key });
    } else if (box && key === "Enter" && !shiftKey && !touchOnly.matches) {
      event.preventDefault();
      box.form.querySelector("[type=submit]:enabled")?.click();
    } else if (key === "Escape") {
      python.send({ type: "escape" });
    }
  });

  document.addEventListener("input", forward);
  document.addEventListener("paste", (event) => {
    // Office programs put a picture of the copied text beside it; the text is what was meant.
    if (!event.clipboardData?.getData("text/plain")) forwardFiles(event, event.clipboardData);
  });
  // A file dropped beside its target must not replace the page.
  for (const type of /** @type {const} */ (["dragover", "drop"])) {
    document.addEventListener(type, (event) => {
      if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
    });
  }
  document.addEventListener("drop", (event) => forwardFiles(event, event.dataTransfer));
  addEventListener("popstate", () => python.send({ type: "route", route: location.hash }));
}
