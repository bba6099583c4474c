// The count of the objects, and the way to those that the model is least sure of.
import { SURE, colourOf, numberOf } from "./colouring.js";
import { OBJECT, byId, emit, on, state } from "./common.js";
import { layers } from "./layers.js";
import { submit } from "./saving.js";
import { newEdit, sketch } from "./tools.js";
import { centreOn } from "./view.js";

let proposals = []; // Their values, the least sure first.
const visited = new Set();
const confidenceOf = (value) => state.prediction?.confidences[numberOf(value)] ?? 1;

function count() {
  const { values, left, top, right, bottom } = layers.mask;
  const found = new Set();
  for (let at = 0; at < values.length; at++) if (values[at] !== values[at - 1]) found.add(values[at]);
  const kept = [...found].filter((value) => value >= OBJECT);
  proposals = [...found].filter((value) => value <= -OBJECT).sort((a, b) => confidenceOf(a) - confidenceOf(b));
  const area = ({ left, top, right, bottom }) => (right - left) * (bottom - top);
  const counted = Math.min(area({ left, top, right, bottom }), area(state.prediction?.region ?? layers.mask));
  byId("scope").textContent = counted < state.image.width * state.image.height ? "in this part" : "in this image";
  byId("total").textContent = state.prediction ? kept.length + proposals.length : "–";
  byId("kept").textContent = kept.length;
  byId("proposed").textContent = proposals.length;
  byId("unsure").textContent = proposals.filter((value) => confidenceOf(value) < SURE).length;
  byId("next").disabled = !proposals.length;
  byId("tally").style.setProperty("--kept", `#${colourOf(state.label || 1)}`);
}

byId("next").onclick = () => {
  if (proposals.every((value) => visited.has(value))) visited.clear();
  const value = proposals.find((each) => !visited.has(each));
  visited.add(value);
  const { values, left, top, right, step } = layers.mask;
  const stride = Math.ceil((right - left) / step);
  let [x0, y0, x1, y1] = [Infinity, Infinity, 0, 0];
  for (let at = values.indexOf(value); at >= 0; at = values.indexOf(value, at + 1)) {
    const [x, y] = [left + (at % stride) * step, top + Math.floor(at / stride) * step];
    [x0, y0, x1, y1] = [Math.min(x0, x), Math.min(y0, y), Math.max(x1, x + step), Math.max(y1, y + step)];
  }
  sketch.mark = { centre: [(x0 + x1) / 2, (y0 + y1) / 2], radius: 0.6 * Math.hypot(x1 - x0, y1 - y0) + 2 };
  centreOn(sketch.mark);
  emit("notice", `The ringed object has a confidence of ${confidenceOf(value).toFixed(2)}.`);
};

// Only what is on the page is accepted, which in a large image is the view.
byId("correct").onclick = () => {
  const { left, top, right, bottom } = layers.mask;
  sketch.mark = null;
  submit(newEdit("accept", [[left, top], [right, bottom]]));
};

on("mask", () => state.session.objects && count());
on("opened", () => visited.clear());
