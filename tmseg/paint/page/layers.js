// Fetching the picture, the mask and the prediction of the view.
import { DECLINED, UNPAINTED, byId, coalesced, emit, get, getPicture, getValues, on, state } from "./common.js";
import { shownChannels } from "./display.js";
import { unshown } from "./saving.js";
import { region } from "./view.js";

export let layers = {};
let settling = 0;
let newest = null; // The prediction of objects that the next load of the mask will show.

export function valueAt([x, y]) {
  const { values, left, top, right, bottom, step } = layers.mask ?? {};
  if (!values || x < left || x >= right || y < top || y >= bottom) return UNPAINTED;
  return values[Math.floor((y - top) / step) * Math.ceil((right - left) / step) + Math.floor((x - left) / step)];
}

const isOpen = ({ key }) => key === state.image.key;

function show(name, layer) {
  layers[name]?.bitmap?.close();
  layers[name] = layer;
  emit("redraw");
}

async function loadBitmap(name, part) {
  const bitmap = await getPicture("picture", { ...part, channels: JSON.stringify(shownChannels()) });
  if (isOpen(part)) show(name, { ...part, bitmap });
}

const loadPicture = coalesced(async () => {
  const isLarge = Math.max(state.image.width, state.image.height) > state.session.whole_side;
  const before = layers.picture;
  await loadBitmap("picture", region());
  byId("canvas").dataset.image = layers.picture?.key;
  if (!before || isLarge) emit("shown");
  // It fills the edges while the view moves.
  if (isLarge && !layers.overview) await loadBitmap("overview", region(true));
});

// An edit names the prediction that is on the screen, so `state.prediction` changes with its layer.
function setPrediction(prediction) {
  state.prediction = prediction;
  for (const id of ["accept", "correct", "box"]) byId(id).disabled = !prediction;
  if (prediction) emit("predicted");
}

const loadMask = coalesced(async () => {
  const [part, prediction] = [region(), newest];
  const included = [...unshown].filter((edit) => edit.saved);
  try {
    const values = await getValues("mask", { ...part, prediction: prediction?.name ?? "" });
    if (!isOpen(part)) return;
    show("mask", { ...part, values });
    for (const edit of included) unshown.delete(edit);
    if (state.session.objects) setPrediction(prediction);
    emit("mask");
  } catch (error) {
    if (error.status !== DECLINED) throw error;
    newest = null; // The server no longer has that prediction.
    refresh();
  }
});

// Of a microscope's channels, the shipped network sees the first that is switched on.
const choices = () => ({ style: state.style, band: shownChannels()[0]?.band ?? 0, ...(state.quick && { quick: "" }) });

const loadPrediction = coalesced(async () => {
  const part = region();
  const slow = setTimeout(() => emit("hint", "Predicting… You can go on drawing."), 700);
  try {
    const [prediction, { style }] = [await get("predict", { ...part, ...choices() }), state];
    if (!state.session.objects) {
      const values = await getValues("prediction", { key: part.key, prediction: prediction.name, style });
      if (isOpen(part)) show("prediction", { ...prediction.region, values, style }), setPrediction(prediction);
    } else if (isOpen(part)) {
      newest = { ...prediction, band: choices().band };
      loadMask();
    }
  } catch (error) {
    show("prediction", null);
    setPrediction((newest = null));
    throw error;
  } finally {
    clearTimeout(slow);
  }
});

function refresh() {
  if (!state.image) return;
  loadMask();
  loadPrediction();
}

on("opened", () => {
  layers = {};
  setPrediction((newest = null));
  emit("redraw");
  loadPicture();
});
on("moved", () => {
  clearTimeout(settling);
  const [wanted, held] = [state.image && region(), layers.picture];
  if (held && Object.keys(wanted).some((name) => wanted[name] !== held[name])) {
    settling = setTimeout(loadPicture, 120);
  }
});
on("contrast", () => {
  delete layers.overview;
  loadPicture();
  if (state.session.objects && newest && newest.band !== choices().band) loadPrediction();
});
// The picture goes first, so that it never waits for the network.
for (const name of ["shown", "reconnected", "another model"]) on(name, refresh);
// A model's objects stay the same through edits. Only which of them are still open changes.
on("changed", () => (state.session.objects && newest ? loadMask() : refresh()));
on("settled", ({ refusal }) => refusal && refresh());
