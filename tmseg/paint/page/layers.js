// Fetching the picture, the mask and the prediction of the view, and drawing them.
import { byId, coalesced, emit, getPicture, on, state } from "./common.js";
import { unshown } from "./saving.js";
import { sketch } from "./tools.js";
import { region, view } from "./view.js";

const canvas = byId("canvas");
const overlay = document.createElement("canvas");
let layers = {};
let frame = 0;
let settling = 0;

async function load(name, route, part, options) {
  const bitmap = await getPicture(route, { ...part, ...options });
  if (part.key !== state.image.key) return;
  layers[name]?.bitmap.close();
  layers[name] = { bitmap, ...part };
  redraw();
}

const loadPicture = coalesced(async () => {
  const bands = [...byId("bands").querySelectorAll("select")].map((each) => each.value);
  const options = { bands, black: byId("black").value, white: byId("white").value };
  const isLarge = Math.max(state.image.width, state.image.height) > state.session.whole_side;
  await load("picture", "picture", region(), options);
  canvas.dataset.image = layers.picture?.key;
  emit("shown");
  // It fills the edges while the view moves.
  if (isLarge && !layers.overview) await load("overview", "picture", region(true), options);
});

const loadMask = coalesced(async () => {
  const included = [...unshown].filter((edit) => edit.saved);
  await load("mask", "mask", region());
  for (const edit of included) unshown.delete(edit);
});

const loadPrediction = coalesced(async () => {
  const slow = setTimeout(() => emit("hint", "Predicting… You can go on drawing."), 700);
  try {
    await load("prediction", "prediction", region(), { style: state.style });
    emit("predicted");
  } catch (error) {
    delete layers.prediction;
    redraw();
    throw error;
  } finally {
    clearTimeout(slow);
    byId("accept").disabled = !layers.prediction;
  }
});

function cleared(target) {
  const ratio = devicePixelRatio;
  target.width = canvas.clientWidth * ratio;
  target.height = canvas.clientHeight * ratio;
  const context = target.getContext("2d");
  context.setTransform(view.zoom * ratio, 0, 0, view.zoom * ratio, view.x * ratio, view.y * ratio);
  context.imageSmoothingEnabled = view.zoom < 3;
  context.lineCap = context.lineJoin = "round";
  return context;
}

function place(context, layer) {
  if (!layer) return;
  const { bitmap, left, top, step } = layer;
  context.drawImage(bitmap, left, top, bitmap.width * step, bitmap.height * step);
}

function trace(context, { tool, points, width, label }) {
  context.globalCompositeOperation = tool === "eraser" ? "destination-out" : "source-over";
  context.strokeStyle = context.fillStyle = state.session.classes[label]?.colour ?? "white";
  context.lineWidth = width;
  context.beginPath();
  for (const point of [points[0], ...points]) context.lineTo(...point);
  if (tool === "polygon") context.fill("evenodd");
  if (width) context.stroke();
}

function draw() {
  frame = 0;
  const context = cleared(canvas);
  place(context, layers.overview);
  place(context, layers.picture);
  if (state.bare || !state.image) return;
  place(context, layers.prediction);
  const strokes = cleared(overlay);
  place(strokes, layers.mask);
  for (const edit of [...unshown, sketch.edit]) {
    if (edit?.key === state.image.key && edit.points) trace(strokes, edit);
  }
  context.save();
  context.resetTransform();
  context.globalAlpha = 0.65;
  context.drawImage(overlay, 0, 0);
  context.restore();
  if (sketch.cursor && ["brush", "eraser"].includes(state.tool)) {
    context.strokeStyle = "white";
    context.lineWidth = 1 / view.zoom;
    context.beginPath();
    context.arc(...sketch.cursor, byId("size").value / view.zoom / 2, 0, 2 * Math.PI);
    context.stroke();
  }
}

function redraw() {
  frame ||= requestAnimationFrame(draw);
}

on("opened", () => {
  layers = {};
  byId("accept").disabled = true;
  loadPicture();
});
on("moved", () => {
  redraw();
  clearTimeout(settling);
  const [wanted, held] = [state.image && region(), layers.picture];
  if (held && Object.keys(wanted).some((name) => wanted[name] !== held[name])) {
    settling = setTimeout(loadPicture, 120);
  }
});
on("contrast", () => {
  delete layers.overview;
  loadPicture();
});
// The picture goes first, so that it never waits for the network.
for (const name of ["shown", "changed"]) {
  on(name, () => state.image && (loadPrediction(), loadMask()));
}
on("redraw", redraw);
new ResizeObserver(() => emit("moved")).observe(canvas);
