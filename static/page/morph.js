// Applies Python's markup to the DOM, keeping what only the DOM knows: focus, typing, folds.
// @ts-expect-error: the build writes this file, and a dynamic import would delay the page script.
import { Idiomorph } from "../runtime/vendor/idiomorph.js";

/** @type {Map<Element, Promise<{update?: () => void, destroy?: () => void}>>} */
const widgets = new Map();
/** A second `import()` may take a frame, in which a widget would show bare. */
const modules = new Map();
/** @type {WeakSet<Node>} */
const keepsValue = new WeakSet();

const callbacks = {
  /**
   * @param {Node} old
   * @param {Node} fresh
   */
  beforeNodeMorphed(old, fresh) {
    if (old instanceof HTMLElement && fresh instanceof HTMLElement && widgets.has(old)) {
      Object.assign(old.dataset, fresh.dataset);
      widgets.get(old)?.then((widget) => widget.update?.());
      return false;
    }
    if (old instanceof HTMLInputElement || old instanceof HTMLTextAreaElement) {
      const unchanged = old.defaultValue === /** @type {typeof old} */ (fresh).defaultValue;
      const typing = old === document.activeElement && !["checkbox", "radio"].includes(old.type);
      if (unchanged || typing) keepsValue.add(old);
      else keepsValue.delete(old);
    }
    return true;
  },

  /**
   * @param {string} name
   * @param {Element} element
   */
  beforeAttributeUpdated(name, element) {
    return name === "value" ? !keepsValue.has(element) : name !== "open" && name !== "style";
  },
};

/** @param {string} html */
function fragment(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

/** @param {string} html */
export function parse(html) {
  return /** @type {Element} */ (document.adoptNode(fragment(html)).firstElementChild);
}

/**
 * @param {Element} target
 * @param {string} html
 * @param {"innerHTML" | "outerHTML"} morphStyle
 */
export function morph(target, html, morphStyle) {
  // Given text, Idiomorph makes a whole document, which is too much for each draw of a reply.
  const fresh = morphStyle === "outerHTML" ? fragment(html).firstElementChild : html;
  Idiomorph.morph(target, fresh, { morphStyle, callbacks });
  activate(target);
}

/**
 * Like `morph` for the children, but `<template data-kept="n">` stands for n that stay as they are.
 * @param {Element} target
 * @param {string} html
 */
export function grow(target, html) {
  layOver(target, fragment(html));
}

/**
 * @param {Element} target
 * @param {ParentNode} source
 */
function layOver(target, source) {
  let at = 0;
  for (const fresh of [...source.children]) {
    if (fresh instanceof HTMLTemplateElement) {
      at += Number(fresh.dataset.kept);
      continue;
    }
    const old = target.children[at++];
    if (old && fresh.querySelector("template")) layOver(old, fresh);
    else if (old?.tagName === fresh.tagName) morph(old, fresh.outerHTML, "outerHTML");
    else {
      if (old) old.replaceWith(fresh);
      else target.append(fresh);
      activate(fresh);
    }
  }
  while (target.children[at]) target.children[at].remove();
}

/**
 * Do for new markup what the Content-Security-Policy keeps it from doing itself.
 * @param {Element} root
 */
export function activate(root) {
  for (const element of [root, ...root.querySelectorAll("[data-css-vars], [data-widget]")]) {
    if (!(element instanceof HTMLElement)) continue;
    const { cssVars, widget } = element.dataset;
    for (const [name, value] of Object.entries(JSON.parse(cssVars ?? "{}"))) {
      element.style.setProperty(`--${name}`, String(value));
    }
    if (widget && !widgets.has(element)) {
      widgets.set(element, mount(widget, element));
    }
  }
}

/**
 * @param {string} path
 * @param {HTMLElement} element
 */
async function mount(path, element) {
  if (!modules.has(path)) modules.set(path, import(new URL(`../${path}`, import.meta.url).href));
  return (await modules.get(path)).mount(element);
}

export function destroyRemovedWidgets() {
  for (const [element, mounted] of widgets) {
    if (element.isConnected) continue;
    widgets.delete(element);
    mounted.then((widget) => widget.destroy?.());
  }
}
