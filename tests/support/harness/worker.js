import { bootPython } from "../boot.js";

const runner = bootPython().then((pyodide) =>
  pyodide.runPython(`
import json
from pyodide.code import eval_code_async

scope = {"__name__": "__main__"}

async def run(source):
    return json.dumps(await eval_code_async(source, scope), default=repr)

run
`),
);

self.onmessage = async ({ data, ports: [reply] }) => {
  try {
    reply.postMessage({ json: await (await runner)(data) });
  } catch (error) {
    reply.postMessage({ error: error.message ?? String(error) });
  }
};
