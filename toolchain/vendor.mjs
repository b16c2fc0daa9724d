// Bundles each JavaScript dependency into one ES module in the folder given as the argument.
import { build } from "esbuild";

const modules = {
  idiomorph: 'export * from "idiomorph";',
  "hash-wasm": 'export { createSHA256, sha256 } from "hash-wasm";',
  katex: 'import "katex/contrib/mhchem"; export { render } from "katex";',
  codemirror: `
    export * from "codemirror";
    export * from "@codemirror/commands";
    export * from "@codemirror/lang-python";
    export * from "@codemirror/language";
    export * from "@codemirror/state";
    export * from "@codemirror/view";
    export * from "@lezer/highlight";`,
};

for (const [name, contents] of Object.entries(modules)) {
  await build({
    stdin: { contents, resolveDir: process.cwd() },
    outfile: `${process.argv[2]}/${name}.js`,
    bundle: true,
    minify: true,
    format: "esm",
  });
}

// KaTeX's style sheet and its fonts. Every browser takes the first format, WOFF2.
await build({
  entryPoints: ["katex/dist/katex.css"],
  outdir: process.argv[2],
  bundle: true,
  minify: true,
  loader: { ".woff2": "file" },
  external: ["*.woff", "*.ttf"],
  assetNames: "fonts/[name]",
});
