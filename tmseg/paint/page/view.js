// Which part of the image the canvas shows.
import { byId, emit, state } from "./common.js";

const canvas = byId("canvas");
const MOST_ZOOM = 48;
let isFitted = true; // Until the user moves the view, it follows the window's size.

// The image's corner on the canvas, and the canvas's pixels for one of the image's.
export const view = { x: 0, y: 0, zoom: 1 };

const fitting = () =>
  0.97 * Math.min(canvas.clientWidth / state.image.width, canvas.clientHeight / state.image.height);

export function fit() {
  if (!state.image) return;
  view.zoom = Math.min(fitting(), MOST_ZOOM);
  view.x = (canvas.clientWidth - state.image.width * view.zoom) / 2;
  view.y = (canvas.clientHeight - state.image.height * view.zoom) / 2;
  isFitted = true;
  emit("moved");
}

export function pan(across, down) {
  isFitted = false;
  view.x += across;
  view.y += down;
  emit("moved");
}

export function zoom(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  if (!state.image) return;
  const change = Math.min(Math.max(view.zoom * factor, fitting() / 2), MOST_ZOOM) / view.zoom;
  view.zoom *= change;
  pan((x - view.x) * (1 - change), (y - view.y) * (1 - change));
}

// Brings a circle into the view, large enough to judge.
export function centreOn({ centre: [x, y], radius }) {
  view.zoom = Math.min(Math.max(view.zoom, 30 / radius), MOST_ZOOM);
  const [left, top] = inImage(0, 0);
  const [right, bottom] = inImage(canvas.clientWidth, canvas.clientHeight);
  if (Math.min(x - left, right - x, y - top, bottom - y) > radius && isFitted && view.zoom === fitting()) return emit("moved");
  pan(((left + right) / 2 - x) * view.zoom, ((top + bottom) / 2 - y) * view.zoom);
}

export const inImage = (x, y) => [(x - view.x) / view.zoom, (y - view.y) / view.zoom];

// The part to ask the server for, with `step` of the image's pixels to one that is sent.
export function region(whole = false) {
  const { key, width, height } = state.image;
  const stepAt = (zoom) => 2 ** Math.max(0, Math.floor(-Math.log2(zoom)));
  if (whole || Math.max(width, height) <= state.session.whole_side) {
    return { key, left: 0, top: 0, right: width, bottom: height, step: whole ? stepAt(fitting()) : 1 };
  }
  const step = stepAt(view.zoom);
  const [x0, y0] = inImage(0, 0);
  const [x1, y1] = inImage(canvas.clientWidth, canvas.clientHeight);
  const start = (at, length) => step * Math.floor(Math.min(Math.max(at, 0), length - 1) / step);
  const end = (at, length) => Math.min(step * Math.ceil(Math.max(at, 1) / step), length);
  const [left, top] = [start(x0, width), start(y0, height)];
  return { key, left, top, right: end(x1, width), bottom: end(y1, height), step };
}

new ResizeObserver(() => (isFitted ? fit() : emit("moved"))).observe(canvas);
