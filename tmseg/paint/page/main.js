// Starting the page, its buttons and keys, and the line that says what to do next.
import { showClasses } from "./classes.js";
import { byId, emit, get, on, state } from "./common.js";
import "./drawing.js";
import { stepImage, stepPlane } from "./images.js";
import "./objects.js";
import { recover, submit } from "./saving.js";
import { meetOthers } from "./tabs.js";
import { abandon, closePolygon, corners, dropCorner, newEdit, sketch } from "./tools.js";
import "./finishing.js";
import { fit, view, zoom } from "./view.js";

const WIDTHS = [1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 70, 100, 150, 200, 300, 500, 1000, 2000];
const NOTICE_MS = 6000;
const toolButtons = [...byId("tools").children, byId("box")];
let [hint, notice, noticeTimer] = ["", "", 0];

function select(buttons, setting, value) {
  state[setting] = value;
  for (const button of buttons) button.ariaPressed = button.value === value;
  emit("redraw");
}

function setWidth(place) {
  byId("size").value = place;
  state.width = WIDTHS[byId("size").value];
  byId("width").textContent = `${state.width} px`;
}

function hold(event, isDown) {
  if (event.key === " ") sketch.panning = isDown;
  else if (event.key.toLowerCase() === "h") state.bare = isDown;
  else return false;
  emit("redraw");
  return true;
}

const edit = (tool) => state.image && submit(newEdit(tool));
const BUTTONS = {
  undo: () => (corners().length ? dropCorner() : edit("undo")),
  redo: () => edit("redo"),
  accept: () => edit("accept"),
  in: () => zoom(1.5),
  out: () => zoom(1 / 1.5),
  fit,
  quick: () => ((byId("quick").ariaPressed = state.quick = !state.quick), emit("another model")),
};
const KEYS = {
  enter: closePolygon,
  backspace: () => corners().length && dropCorner(),
  escape: abandon,
  arrowup: () => stepImage(-1),
  arrowdown: () => stepImage(1),
  ",": () => stepPlane(-1),
  ".": () => stepPlane(1),
  "[": () => setWidth(byId("size").valueAsNumber - 1),
  "]": () => setWidth(byId("size").valueAsNumber + 1),
  "=": BUTTONS.in,
};

onkeydown = (event) => {
  let key = event.key.toLowerCase();
  if (byId("editing").open) return;
  if (event.target === byId("name")) return void (key === "escape" && event.target.blur());
  // These two belong to a control that the user has reached with Tab.
  if (["enter", " "].includes(key) && event.target !== document.body) return;
  if ((event.ctrlKey || event.metaKey) && !event.altKey && !["z", "y"].includes(key)) return;
  if (key === "z" && event.shiftKey) key = "y";
  const button = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key && each.offsetParent);
  if (KEYS[key]) KEYS[key]();
  else if (button) button.click();
  else if (!hold(event, true)) return;
  event.preventDefault();
  emit("redraw");
};
onkeyup = (event) => void hold(event, false);
onblur = () => void (state.bare = sketch.panning = false);
// A control that was clicked gives the keyboard back to the page.
onclick = ({ target, detail }) => void (detail && !target.closest("form") && target.closest("button, input")?.blur());

for (const [id, act] of Object.entries(BUTTONS)) byId(id).onclick = () => void act();
for (const button of toolButtons) button.onclick = () => emit("tool", button.value);
for (const button of byId("styles").children) {
  button.onclick = () => (select(byId("styles").children, "style", button.value), emit("changed"));
}
byId("size").max = WIDTHS.length - 1;
byId("size").oninput = () => setWidth(byId("size").value);
on("tool", (tool) => select(toolButtons, "tool", tool));

// A hint stays until a prediction comes. A notice answers the user's last action, for a while.
const showHint = () => (byId("hint").textContent = notice || hint);
on("hint", (text) => ((hint = text), showHint()));
on("leaving", () => emit("notice", ""));
on("predicted", () => emit("hint", ""));
on("notice", (text) => {
  notice = text;
  showHint();
  clearTimeout(noticeTimer);
  if (text) noticeTimer = setTimeout(() => emit("notice", ""), NOTICE_MS);
});
// The brush starts at about ten of the screen's pixels, and from then on is as the user sets it.
on("opened", () => byId("width").textContent || setWidth(WIDTHS.findIndex((width) => width * view.zoom >= 10)));

state.session = await get("session");
state.label = null;
document.body.classList.toggle("of-objects", state.session.objects);
select(byId("styles").children, "style", "fill");
showClasses();
emit("tool", state.session.objects ? "click" : "brush");
meetOthers();
await recover();
byId("name").disabled = false;
emit("started");
