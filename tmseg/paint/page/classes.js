// The list of classes: choosing, adding, naming, colouring, merging and deleting.
import { byId, element, emit, on, state } from "./common.js";
import { submit, waiting } from "./saving.js";

let edited = null; // The id of the class in the dialog.

// A void entry only holds the place of an id that is not in use.
const labels = () => [...state.session.classes.keys()].filter((label) => state.session.classes[label].name !== "void");
const isBackground = (label) => state.session.objects && label === 0;

function choose(label) {
  state.label = label;
  // No object can be of the background, so only the brush and the polygon can draw it.
  const tools = state.session.objects && label ? ["click", "brush", "polygon"] : ["brush", "polygon"];
  if (!tools.includes(state.tool)) emit("tool", tools[0]);
  showClasses();
}

function edit(label) {
  const { classes, objects } = state.session;
  edited = label;
  byId("new-name").value = classes[label].name;
  byId("new-name-refusal").textContent = "";
  byId("delete").hidden = isBackground(label);
  const others = labels().filter((other) => other !== label);
  const merges = others.map((other) => new Option(`become ${classes[other].name}${objects ? "" : " (merge)"}`, other));
  byId("into").replaceChildren(new Option("become unpainted", ""), ...merges);
  byId("editing").showModal();
}

function row(label) {
  const { name, colour } = state.session.classes[label];
  const swatch = element("input", { type: "color", value: `#${colour}`, ariaLabel: `Colour of ${name}` });
  swatch.onchange = () => submit({ tool: "class", label, colour: swatch.value });
  const button = element("button", { ariaPressed: label === state.label, title: name, onclick: () => choose(label) }, name);
  const place = labels().indexOf(label) + 1;
  if (place < 10) button.dataset.key = place;
  const more = element("button", { onclick: () => edit(label), title: "Rename, merge or delete" }, "Edit");
  return element("div", {}, swatch, button, more);
}

const isAddition = ({ tool, label }) => tool === "class" && label === undefined;

export function showClasses() {
  if (!labels().includes(state.label)) state.label = labels().find((label) => !isBackground(label)) ?? null;
  const unsaved = waiting.filter(isAddition).map(({ name }) => element("div", { className: "note" }, `${name} (not saved yet)`));
  byId("classes").replaceChildren(...labels().map(row), ...unsaved);
  emit("redraw");
}

// The field keeps the focus, so that the next name's letters are not taken for keys.
byId("add").onsubmit = (event) => {
  event.preventDefault();
  submit({ tool: "class", name: byId("name").value });
  byId("name").value = byId("refusal").textContent = "";
  byId("name").focus();
  showClasses();
};

byId("rename").onsubmit = (event) => {
  event.preventDefault();
  submit({ tool: "class", label: edited, name: byId("new-name").value });
};

byId("delete").onsubmit = (event) => {
  event.preventDefault();
  const { name } = state.session.classes[edited];
  const { value, selectedOptions: [{ text }] } = byId("into");
  submit({ tool: "delete class", label: edited, into: value ? Number(value) : null, told: `Deleted ${name}. Its pixels ${text}.` });
  byId("editing").close();
};

on("settled", ({ edit, refusal }) => {
  if (isAddition(edit) && refusal) {
    byId("name").value ||= edit.name;
    byId("refusal").textContent = byId("name").value === edit.name ? refusal : `${edit.name}: ${refusal}`;
  } else if (isAddition(edit)) choose(labels().at(-1));
  else if (edit.tool === "class" && edit.name) {
    byId("new-name-refusal").textContent = refusal ?? "";
    if (!refusal) byId("editing").close();
  } else if (refusal) emit("notice", refusal);
  else if (edit.told) emit("notice", `${edit.told} Undo takes that back.`);
  if (edit.tool === "class") showClasses();
  if (edit.tool === "delete class") emit("another model");
});
on("session", showClasses);
on("tool", (tool) => tool === "click" && isBackground(state.label) && choose(labels()[1]));
