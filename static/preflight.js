// Explains addresses at which the app cannot run. A classic script: file:// loads no modules.
{
  const fromDisk = location.protocol === "file:";
  const [title, ...paragraphs] = fromDisk
    ? [
        "This page needs a web server",
        "It was opened as a file, and browsers give files no workers and no storage, " +
          "which the model needs.",
        "Run “llamatab serve FOLDER” or “python -m http.server” in its folder and open the " +
          "address that is shown, or upload the folder to any static host.",
      ]
    : [
        "This page needs HTTPS",
        `It was opened over plain HTTP at ${location.host}. Browsers allow the storage and ` +
          "threads that the model needs only over HTTPS, or on localhost.",
        "Open it as localhost on the machine that serves it, forward that port to this one " +
          "(ssh -L), or upload the folder to any static host with HTTPS.",
      ];

  /** @param {string} tag @param {string} text */
  const element = (tag, text) => Object.assign(document.createElement(tag), { textContent: text });

  if (fromDisk || !isSecureContext) {
    addEventListener("DOMContentLoaded", () => {
      const main = document.createElement("main");
      main.style.cssText =
        "max-width: 36rem; margin: 15vh auto; padding: 1rem; display: grid; gap: 1em";
      main.append(element("h1", title), ...paragraphs.map((text) => element("p", text)));
      document.body.replaceChildren(main);
    });
  }
}
