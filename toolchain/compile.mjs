// Compiles Python to bytecode with the browser's own interpreter, whatever the host's version is.
// Reads {stdlib, folder} from standard input; each line of folder/jobs is [source, shown name].
import { readFileSync } from "node:fs";
import { loadPyodide } from "pyodide";

const { stdlib, folder } = JSON.parse(readFileSync(0, "utf8"));
const pyodide = await loadPyodide({ stdLibURL: stdlib, env: { PYTHONHASHSEED: "0" } });
pyodide.mountNodeFS("/sources", folder);
pyodide.runPython(`
import json, py_compile

for line in open("/sources/jobs"):
    source, shown = json.loads(line)
    py_compile.compile(
        f"/sources/{source}",
        f"/sources/{source}c",
        shown,
        invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH,
    )
`);
