// Python decides the theme. The page keeps a copy, so as not to flash the other while Python boots.
import { defineCommand } from "./commands.js";

const { dataset } = document.documentElement;

try {
  dataset.theme = localStorage.getItem(import.meta.url) ?? "system";
} catch {
  // Storage is blocked: the system's theme shows until Python has started.
}

defineCommand("theme", ({ name }) => {
  dataset.theme = name;
  try {
    localStorage.setItem(import.meta.url, name);
  } catch {
    // As above.
  }
});
