// The page: it shows the shell, starts Python, and carries commands one way and events the other.
import "../storage/persist.js";
import { startOffline } from "../offline.js";
import { defineCommand, perform } from "./commands.js";
import { guardDeparture, watchDeparture } from "./departure.js";
import { forwardEvents, touchOnly } from "./events.js";
import { Python } from "./python.js";
import "./theme.js";

/** @param {string} reason */
function showFailure(reason) {
  const alert = document.createElement("p");
  alert.className = "notice error";
  alert.role = "alert";
  alert.textContent = `The app could not start. Check the connection, then reload the page. (${reason})`;
  document.getElementById("notices")?.replaceChildren(alert);
  document.getElementById("starting")?.remove();
}

/** @type {object | undefined} */
let offlineState;
const reportOffline = () => python.send({ type: "offline", report: offlineState });

const python = new Python({
  commands: perform,
  failure: showFailure,
  restart() {
    python.send({ type: "restarted" });
    reportOffline();
  },
});
Object.assign(window, {
  llamatab: { runPython: (/** @type {string} */ source) => python.run(source) },
});

const offline = await startOffline((state) => {
  offlineState = state;
  reportOffline();
});
defineCommand("unsaved", guardDeparture);
defineCommand("save_offline", offline.save);
defineCommand("apply_update", offline.applyUpdate);

python.start();
if (watchDeparture()) python.send({ type: "left_in_order" });
forwardEvents(python);
// Until now the page might have reloaded to gain isolation, and lost what was typed.
for (const id of ["message", "send"]) document.getElementById(id)?.removeAttribute("disabled");
if (!touchOnly.matches) document.getElementById("message")?.focus();
