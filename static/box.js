// Puts a chat box on any page: <script src="https://your.site/box.js" defer></script>
// A classic script, because a module from another origin would need CORS headers.
{
  const script = /** @type {HTMLScriptElement} */ (document.currentScript);
  const label = script.dataset.label || "Ask a question";

  // `all` keeps the page's own styles out. A Content-Security-Policy allows styles that are set so.
  const FLOATING = `all: initial; position: fixed; z-index: 2147483647; right: 16px;
    box-shadow: 0 4px 24px #0004;`;

  const button = document.createElement("button");
  button.type = "button";
  button.style.cssText = `${FLOATING} bottom: 16px; padding: 12px 20px; border-radius: 24px;
    background: #1f2430; color: #fff; font: 600 15px/20px system-ui, sans-serif; cursor: pointer;
    outline: revert;`;

  const frame = document.createElement("iframe");
  frame.title = label;
  frame.allow = "clipboard-write; cross-origin-isolated";
  frame.style.cssText = `${FLOATING} bottom: 72px; width: min(400px, 100vw - 32px);
    height: min(620px, 100dvh - 88px); border-radius: 14px; background: Canvas;`;

  /** A closed box keeps its chat and its model. @param {boolean} open */
  const show = (open) => {
    if (open && !frame.isConnected) {
      frame.src = new URL("box.html", script.src).href;
      button.after(frame);
    }
    frame.style.display = open ? "block" : "none";
    button.textContent = open ? "Close the chat" : label;
    button.ariaExpanded = String(open);
  };
  show(false);
  button.addEventListener("click", () => show(button.ariaExpanded !== "true"));

  if (document.body) document.body.append(button);
  else addEventListener("DOMContentLoaded", () => document.body.append(button));
}
