// CodeMirror as a widget. Python gives data-value, data-label, data-error-line and data-read-only.

/**
 * @typedef {typeof import("codemirror") & typeof import("@codemirror/view")
 *   & typeof import("@codemirror/state") & typeof import("@codemirror/commands")
 *   & typeof import("@codemirror/language") & typeof import("@codemirror/lang-python")
 *   & typeof import("@lezer/highlight")} CodeMirror
 */

/** @type {CodeMirror} */
const cm = await import(new URL("../runtime/vendor/codemirror.js", import.meta.url).href);
const { EditorView, tags } = cm;

const colours = cm.HighlightStyle.define([
  { tag: tags.keyword, color: "var(--code-keyword)" },
  { tag: tags.string, color: "var(--ok)" },
  { tag: [tags.number, tags.bool, tags.null], color: "var(--warn)" },
  { tag: tags.comment, color: "var(--muted)", fontStyle: "italic" },
  { tag: tags.definition(tags.variableName), color: "var(--code-name)" },
  { tag: tags.definition(tags.className), color: "var(--code-name)" },
]);

const theme = EditorView.theme({
  "&": { maxHeight: "48vh", fontSize: "var(--code-size)" },
  ".cm-content, .cm-gutter": { minHeight: "9rem" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { fontFamily: "var(--mono)", lineHeight: "1.55" },
  ".cm-cursor": { borderLeftColor: "var(--text)" },
  ".cm-gutters": { background: "var(--sunken)", color: "var(--muted)", border: "none" },
  ".cm-activeLine, .cm-activeLineGutter": { background: "#88888814" },
  "& .cm-selectionBackground": { background: "var(--accent-soft) !important" },
  ".cm-tooltip, .cm-panels": { background: "var(--surface)", color: "var(--text)" },
  ".cm-button, .cm-textfield": { background: "var(--sunken)" },
  ".cm-line.cm-error": { background: "var(--error-soft)", boxShadow: "inset 3px 0 var(--error)" },
});

// When typing replaces several lines, Chromium writes a style attribute that the page forbids.
const replaceLinesOurselves = EditorView.domEventHandlers({
  beforeinput({ inputType, data }, view) {
    const { from, to } = view.state.selection.main;
    const severalLines = view.state.doc.lineAt(from).to < to;
    if (inputType !== "insertText" || !data || !severalLines || view.state.readOnly) return false;
    view.dispatch(view.state.replaceSelection(data), { userEvent: "input.type" });
    return true;
  },
});

/** @param {HTMLElement & {value?: string}} element */
export function mount(element) {
  // The Content-Security-Policy refuses <style>; in a shadow root CodeMirror needs none.
  const root = element.attachShadow({ mode: "open" });
  const given = new cm.Compartment();
  const errorMark = cm.Decoration.line({ class: "cm-error" });
  const fromPython = () => [
    cm.EditorState.readOnly.of("readOnly" in element.dataset),
    EditorView.contentAttributes.of({ "aria-label": element.dataset.label ?? "", tabindex: "0" }),
    EditorView.decorations.of(({ state }) => {
      const line = Number(element.dataset.errorLine);
      if (!line || line > state.doc.lines) return cm.Decoration.none;
      return cm.Decoration.set(errorMark.range(state.doc.line(line).from));
    }),
  ];
  const view = new EditorView({
    doc: element.dataset.value,
    parent: root,
    root,
    extensions: [
      cm.basicSetup,
      cm.keymap.of([cm.indentWithTab]),
      cm.indentUnit.of("    "),
      cm.python(),
      cm.syntaxHighlighting(colours),
      theme,
      EditorView.lineWrapping,
      replaceLinesOurselves,
      given.of(fromPython()),
      EditorView.updateListener.of(({ docChanged, state }) => {
        if (!docChanged) return;
        element.value = state.doc.toString();
        element.dispatchEvent(new Event("input", { bubbles: true }));
      }),
    ],
  });
  // The browser's own input events come before CodeMirror has read the change.
  root.addEventListener("input", (event) => event.stopPropagation());
  // Escape, then Tab, is the keyboard's way out of the editor, so it must not close the panel.
  element.addEventListener("keydown", (event) => event.stopPropagation());

  let shownLine = element.dataset.errorLine;
  return {
    update() {
      if (shownLine === element.dataset.errorLine) return;
      shownLine = element.dataset.errorLine;
      const line = Math.min(Number(shownLine), view.state.doc.lines);
      const reveal = line ? [EditorView.scrollIntoView(view.state.doc.line(line).from)] : [];
      view.dispatch({ effects: [given.reconfigure(fromPython()), ...reveal] });
    },
    destroy: () => view.destroy(),
  };
}
