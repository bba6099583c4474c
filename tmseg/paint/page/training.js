// The button that trains the whole model, and what came of it.
import { byId, element, get, on, post } from "./common.js";
import { waiting } from "./saving.js";

const POLL_MS = 400;
let [wasRunning, timer] = [false, 0];

async function showTraining(asked = get("training")) {
  const { running, progress, message, scores, command, outdated } = await asked.catch((error) => error);
  byId("train").hidden = Boolean(running);
  byId("training").hidden = !running;
  if (progress) byId("progress").value = progress;
  else byId("progress").removeAttribute("value");
  byId("outcome").textContent = message ?? "";
  byId("command").textContent = command ?? "";
  const row = (cells) => element("tr", {}, ...cells.map((text) => element("td", {}, text)));
  byId("scores").replaceChildren(...(scores ?? []).map(row));
  byId("outdated").hidden = !outdated;
  if (command && wasRunning) byId("command").scrollIntoView({ block: "nearest" });
  wasRunning = running;
  clearTimeout(timer);
  if (running) timer = setTimeout(showTraining, POLL_MS);
}

byId("train").onclick = () => {
  if (waiting.length) byId("outcome").textContent = "Some strokes are not saved yet.";
  else showTraining(post("training"));
};
byId("cancel").onclick = () => post("cancel");
on("started", () => showTraining());
on("changed", () => byId("command").textContent && showTraining());
