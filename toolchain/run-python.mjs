// Runs Python in the browser's own interpreter, whose bytecode may differ from the host's.
// Reads {stdlib, folder, code} from standard input. The code finds that folder at /shared.
import { readFileSync } from "node:fs";
import { loadPyodide } from "pyodide";

const { stdlib, folder, code } = JSON.parse(readFileSync(0, "utf8"));
const pyodide = await loadPyodide({ stdLibURL: stdlib, env: { PYTHONHASHSEED: "0" } });
pyodide.mountNodeFS("/shared", folder);
pyodide.runPython(code);
