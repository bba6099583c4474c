// Drawing the layers, the edits that they do not show yet, and the cursor.
import { colourOf, coloured, maskLook, predictionLook } from "./colouring.js";
import { OBJECT, byId, on, state } from "./common.js";
import { maskStyle } from "./display.js";
import { layers, valueAt } from "./layers.js";
import { unshown } from "./saving.js";
import { closingRadius, corners, sketch } from "./tools.js";
import { view } from "./view.js";

const canvas = byId("canvas");
const overlay = document.createElement("canvas");
// By layer, its last picture and what that was made from. Moving the cursor reuses the picture.
const pictures = {};
let frame = 0;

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

function cover(context, picture) {
  context.save();
  context.resetTransform();
  context.imageSmoothingEnabled = false;
  context.drawImage(picture, 0, 0, context.canvas.width, context.canvas.height);
  context.restore();
}

function placeValues(context, name, look, ...settings) {
  const [layer, { clientWidth: width, clientHeight: height }] = [layers[name], canvas];
  if (!layer) return;
  const madeFrom = JSON.stringify([view, width, height, state.session.classes, settings]);
  const held = (pictures[name] ??= { picture: document.createElement("canvas") });
  if (held.layer !== layer || held.madeFrom !== madeFrom) {
    Object.assign(held, { layer, madeFrom });
    Object.assign(held.picture, { width, height }).getContext("2d").putImageData(coloured(layer, look(...settings), width, height), 0, 0);
  }
  cover(context, held.picture);
}

// White on black, so that it shows on any image.
function strokeVisibly(context) {
  for (const [colour, width] of [["black", 3], ["white", 1.2]]) {
    Object.assign(context, { strokeStyle: colour, lineWidth: width / view.zoom });
    context.stroke();
  }
}

function circle(context, [x, y], radius) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  strokeVisibly(context);
}

function trace(context, { tool, points, width, label }) {
  const [[x0, y0], [x1, y1]] = [points[0], points.at(-1)];
  context.save();
  context.beginPath();
  if (tool === "accept") context.rect(x0, y0, x1 - x0, y1 - y0);
  else for (const point of [points[0], ...points]) context.lineTo(...point);
  const isPaint = ["brush", "eraser"].includes(tool);
  if (!isPaint) strokeVisibly(context);
  // Among objects, the brush takes the colour of what it starts on.
  const painted = state.session.objects && tool === "brush" ? Math.abs(valueAt(points[0])) : OBJECT + label;
  context.strokeStyle = context.fillStyle = `#${colourOf(painted < OBJECT ? 0 : painted % OBJECT)}`;
  context.lineWidth = width;
  if (tool === "eraser") context.globalCompositeOperation = "destination-out";
  else context.globalAlpha = 0.6;
  if (isPaint) context.stroke();
  if (tool === "polygon") context.fill("evenodd");
  context.restore();
}

// The object that a click would act on.
function litObject() {
  const value = sketch.cursor && ["click", "remove"].includes(state.tool) ? valueAt(sketch.cursor) : 0;
  return Math.abs(value) >= OBJECT ? value : null;
}

function draw() {
  frame = 0;
  if (!canvas.clientWidth || !canvas.clientHeight) return;
  const context = cleared(canvas);
  place(context, layers.overview);
  place(context, layers.picture);
  if (state.bare || !state.image) return;
  placeValues(context, "prediction", predictionLook, layers.prediction?.style);
  const strokes = cleared(overlay);
  placeValues(strokes, "mask", maskLook, maskStyle, litObject());
  for (const edit of [...unshown, sketch.edit]) {
    if (edit?.key === state.image.key && edit.points) trace(strokes, edit);
  }
  cover(context, overlay);
  if (corners().length) {
    trace(context, { tool: "polygon", points: corners(), label: state.label });
    circle(context, corners()[0], closingRadius());
  }
  if (sketch.mark) circle(context, sketch.mark.centre, sketch.mark.radius);
  if (sketch.cursor && ["brush", "eraser"].includes(state.tool)) circle(context, sketch.cursor, state.width / 2);
}

for (const name of ["redraw", "moved"]) on(name, () => (frame ||= requestAnimationFrame(draw)));
