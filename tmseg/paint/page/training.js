// The button that trains the whole model, and what came of it.
import { byId, element, get, post } from "./common.js";
import { isBusy } from "./saving.js";

const POLL_MS = 400;

export async function showTraining(asked = get("training")) {
  const { running, progress, message, scores, command } = await asked.catch((error) => error);
  byId("train").hidden = running;
  byId("training").hidden = !running;
  if (progress) byId("progress").value = progress;
  else byId("progress").removeAttribute("value");
  byId("outcome").textContent = message ?? "";
  byId("command").textContent = command ?? "";
  const row = (cells) => element("tr", {}, ...cells.map((text) => element("td", {}, text)));
  byId("scores").replaceChildren(...(scores ?? []).map(row));
  if (command) byId("command").scrollIntoView();
  if (running) setTimeout(showTraining, POLL_MS);
}

byId("train").onclick = () => {
  if (isBusy()) byId("outcome").textContent = "Some strokes are not saved yet.";
  else showTraining(post("training"));
};
byId("cancel").onclick = () => post("cancel");
