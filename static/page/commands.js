// What Python can ask of the page. app/ui/page.py is the other half.
import { touchOnly } from "./events.js";
import { activate, destroyRemovedWidgets, grow, morph, parse } from "./morph.js";
import { setFollowing } from "./scroll.js";

/** @param {string} id */
const find = (id) => document.getElementById(id);

/**
 * Make the keyed items the container's children. Those without markup have not changed.
 * @param {Element} container
 * @param {[string, string | null][]} items
 */
function reconcile(container, items) {
  const wanted = new Set(items.map(([id]) => id));
  for (const child of [...container.children]) if (!wanted.has(child.id)) child.remove();
  const present = new Map([...container.children].map((child) => [child.id, child]));
  let cursor = container.firstElementChild;
  for (const [id, html] of items) {
    const old = present.get(id);
    const item = old ?? (html && parse(html));
    if (!item) continue;
    if (item === cursor) cursor = cursor.nextElementSibling;
    else container.insertBefore(item, cursor);
    if (!old) activate(item);
    else if (html) morph(old, html, "outerHTML");
  }
}

/** @type {Record<string, (command: any, data: any) => void>} */
const commands = {
  fill({ id, html }) {
    const element = find(id);
    if (element) morph(element, html, "innerHTML");
  },
  grow({ id, html }) {
    const element = find(id);
    if (element) grow(element, html);
  },
  list({ id, items }) {
    const element = find(id);
    if (element) reconcile(element, items);
  },
  attributes({ id, attributes }) {
    for (const [name, value] of Object.entries(attributes)) {
      if (value === null) find(id)?.removeAttribute(name);
      else find(id)?.setAttribute(name, value);
    }
  },
  focus({ id, select }) {
    const element = find(id);
    if (id !== "message" || !touchOnly.matches) element?.focus();
    if (select && element instanceof HTMLInputElement) element.select();
  },
  value({ id, value, replacing, add }) {
    const control = /** @type {HTMLInputElement | null} */ (find(id));
    if (!control) return;
    if (control.value === (replacing ?? control.value)) {
      control.value = value;
    } else if (add && value) {
      // The user has typed meanwhile, and both texts are kept.
      control.value = `${value}\n${control.value}`;
      control.dispatchEvent(new Event("input", { bubbles: true }));
    }
  },
  follow() {
    setFollowing(true);
  },
  reveal({ id }) {
    setFollowing(false);
    find(id)?.scrollIntoView({ block: "center" });
  },
  scroll_to({ id }) {
    find(id)?.scrollIntoView({ block: "center" });
  },
  announce({ text }) {
    find("announcer")?.replaceChildren(text);
  },
  title({ text }) {
    document.title = text;
  },
  route({ hash }) {
    if (location.hash !== hash) history.pushState(null, "", hash || location.href.split("#")[0]);
  },
  reload() {
    location.reload();
  },
  copy({ text }) {
    navigator.clipboard.writeText(text);
  },
  save({ name, type }, data) {
    const link = document.createElement("a");
    link.href = URL.createObjectURL(data instanceof Blob ? data : new Blob([data], { type }));
    link.download = name;
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  },
};

/**
 * @param {string} name
 * @param {(command: any) => void} perform
 */
export function defineCommand(name, perform) {
  commands[name] = perform;
}

/**
 * @param {{command: string}[]} batch
 * @param {unknown} data
 */
export function perform(batch, data) {
  for (const command of batch) commands[command.command]?.(command, data);
  destroyRemovedWidgets();
}
