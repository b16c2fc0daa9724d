// Bundles the code that runs in wllama's worker, into the folder given as the argument. wllama
// pastes it into a function, so it cannot be a module.
import { build } from "esbuild";

await build({
  entryPoints: ["static/engine/hooks.js"],
  outdir: process.argv[2],
  bundle: true,
  format: "iife",
  banner: { js: '(() => {\n"use strict";' },
  footer: { js: "})();" },
});
