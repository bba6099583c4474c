// Starting the page, its buttons and keys, and the line that says what to do next.
import { choose, showClasses } from "./classes.js";
import { byId, emit, get, on, state } from "./common.js";
import { showImages, stepImage, stepPlane } from "./images.js";
import "./layers.js";
import { recover, submit } from "./saving.js";
import { abandon, finish, sketch } from "./tools.js";
import { showTraining } from "./training.js";
import { fit, region, zoom } from "./view.js";

function select(group, setting, value) {
  state[setting] = value;
  for (const button of byId(group).children) button.ariaPressed = button.value === value;
}

function useTool(tool) {
  finish();
  select("tools", "tool", tool);
  if (state.session.objects && ["brush", "polygon"].includes(tool)) {
    state.label = tool === "brush" ? 0 : state.label || 1;
    showClasses();
  }
}

function hold(event, isDown) {
  if (event.key === " ") sketch.panning = isDown;
  else if (event.key.toLowerCase() === "h") state.bare = isDown;
  else return false;
  emit("redraw");
  return true;
}

const edit = (tool) => state.image && submit({ ...region(), tool });
const BUTTONS = {
  undo: () => (sketch.edit ? abandon() : edit("undo")),
  redo: () => edit("redo"),
  accept: () => edit("accept"),
  in: () => zoom(1.5),
  out: () => zoom(1 / 1.5),
  fit,
};
const KEYS = {
  enter: finish,
  escape: abandon,
  arrowup: () => stepImage(-1),
  arrowdown: () => stepImage(1),
  ",": () => stepPlane(-1),
  ".": () => stepPlane(1),
  "[": () => byId("size").stepDown(2),
  "]": () => byId("size").stepUp(2),
  "=": BUTTONS.in,
};

onkeydown = (event) => {
  let key = event.key.toLowerCase();
  if (event.target.matches("#name, select")) return;
  if (key === "enter" && !sketch.edit) return;
  if ((event.ctrlKey || event.metaKey) && !event.altKey && !["z", "y"].includes(key)) return;
  if (key === "z" && event.shiftKey) key = "y";
  const button = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key);
  if (KEYS[key]) KEYS[key]();
  else if (button && !button.hidden) button.click();
  else if (!hold(event, true)) return;
  event.preventDefault();
  emit("redraw");
};
onkeyup = (event) => hold(event, false);
onblur = () => (state.bare = sketch.panning = false);

for (const [id, act] of Object.entries(BUTTONS)) byId(id).onclick = act;
for (const button of byId("tools").children) button.onclick = () => useTool(button.value);
for (const button of byId("styles").children) {
  button.onclick = () => (select("styles", "style", button.value), emit("changed"));
}
for (const id of ["black", "white", "bands"]) byId(id).oninput = () => emit("contrast");
on("tool", useTool);
on("hint", (text) => (byId("hint").textContent = state.image?.locked ?? text));
on("predicted", () => emit("hint", ""));

state.session = await get("session");
byId("tools").querySelector("[value=delete]").hidden = !state.session.objects;
select("styles", "style", "fill");
useTool("brush");
showClasses();
choose(state.session.objects ? 1 : state.session.classes.findIndex(({ name }) => name !== "void"));
emit("hint", state.session.advice);
recover();
showImages();
showTraining();
