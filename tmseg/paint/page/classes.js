// The list of classes: choosing, adding, naming and colouring.
import { byId, element, emit, get, post, state } from "./common.js";

async function save(classes) {
  try {
    Object.assign(state.session, await post("classes", { classes, before: state.session.classes }));
    emit("changed");
    return true;
  } catch (error) {
    state.session.classes = (await get("session").catch(() => state.session)).classes;
    emit("hint", error.message);
  } finally {
    showClasses();
  }
}

export function choose(label) {
  if ((state.session.classes[label]?.name ?? "void") === "void") return;
  state.label = label;
  // Among objects, the brush is the background's tool and the polygon every other class's.
  if (state.session.objects) emit("tool", label ? "polygon" : "brush");
  else if (state.tool !== "polygon") emit("tool", "brush");
  showClasses();
}

function row({ name, colour }, label) {
  const change = (part) => save(state.session.classes.with(label, { name, colour, ...part }));
  const rename = () => change({ name: prompt("The class's name", name) ?? name });
  const swatch = element("input", { type: "color", value: colour, ariaLabel: `Colour of ${name}` });
  swatch.onchange = () => change({ colour: swatch.value });
  const button = element("button", { ariaPressed: label === state.label, title: name }, name);
  button.onclick = () => choose(label);
  if (label < 9) button.dataset.key = label + 1;
  // A void entry only holds the place of an id that the masks to start from pass over.
  return element("div", { hidden: name === "void" }, swatch, button, element("button", { onclick: rename }, "Rename"));
}

export function showClasses() {
  byId("classes").replaceChildren(...state.session.classes.map(row));
}

byId("add").onsubmit = async (event) => {
  event.preventDefault();
  const name = byId("name").value;
  byId("name").value = "";
  // With two classes it is time to draw, and the keys must reach the page.
  if (state.session.classes.length) byId("name").blur();
  if (await save([...state.session.classes, { name }])) choose(state.session.classes.length - 1);
};
