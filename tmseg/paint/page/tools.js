// Turning a mouse, a pen, fingers or a trackpad into edits and moves of the view.
import { OBJECT, byId, emit, on, state } from "./common.js";
import { valueAt } from "./layers.js";
import { submit } from "./saving.js";
import { inImage, pan, view, zoom } from "./view.js";

const canvas = byId("canvas");
const [MIDDLE_BUTTON, RIGHT_BUTTON, PEN_ERASER] = [1, 2, 5];
// In the screen's pixels: how far a click may slip, and how near it must be to close a polygon.
const SLIP = 8;
const CORNER_SLIP = 24;

// The edit under the pressed pointer, where the pointer is, and a ring that points an object out.
export const sketch = { edit: null, cursor: null, panning: false, mark: null };
// By key, the corners of a polygon that is not closed yet. It waits there for the user's return.
const polygons = new Map();
const fingers = new Map();
let pressed = null;

const at = (event) => inImage(event.offsetX, event.offsetY);
const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
const sides = (points) => points.slice(1).map((point, before) => distance(point, points[before]));
const length = (points) => sides(points).reduce((sum, side) => sum + side, 0);

export const corners = () => polygons.get(state.image?.key) ?? [];
function setCorners(points) {
  polygons.set(state.image.key, points);
  emit("notice", points.length > 2 ? "Click the first corner or press Enter to close the polygon. Esc drops it." : "");
  emit("redraw");
}

// Round a small object the corners are close, so the ring that closes the polygon shrinks with them.
export const closingRadius = () => Math.min(SLIP / view.zoom, (0.4 * length(corners())) / Math.max(corners().length - 1, 1));

export const newEdit = (tool, points) =>
  ({ key: state.image.key, tool, points, label: state.label, width: tool === "brush" || tool === "eraser" ? state.width : 0, prediction: state.prediction?.name ?? "" });

export function closePolygon() {
  if (corners().length < 3) return;
  submit(newEdit("polygon", corners()));
  setCorners([]);
}

export const dropCorner = () => setCorners(corners().slice(0, -1));

export function abandon() {
  sketch.edit = pressed = null;
  if (state.image) setCorners([]);
}

function extendPolygon(points) {
  const isSlip = length(points) * view.zoom < CORNER_SLIP;
  const isLoop = distance(points[0], points.at(-1)) < 0.75 * length(points);
  if (isSlip && corners().length > 2 && distance(points[0], corners()[0]) <= closingRadius()) return closePolygon();
  const isWhole = !corners().length && !isSlip && isLoop;
  setCorners([...corners(), ...(isSlip ? [points[0]] : points)]);
  if (isWhole) closePolygon();
}

// With Pick, a drag from one object to another joins them, and any other drag splits.
function dragMeaning(points) {
  const [first, last] = [valueAt(points[0]), valueAt(points.at(-1))];
  return first !== last && Math.min(Math.abs(first), Math.abs(last)) >= OBJECT ? "join" : "split";
}

function finish() {
  const { edit } = sketch;
  sketch.edit = null;
  if (!edit) return;
  const isDrag = edit.points.some((point) => distance(point, edit.points[0]) * view.zoom > SLIP);
  if (edit.tool === "polygon") return extendPolygon(edit.points);
  if (edit.tool === "click" && isDrag) edit.tool = dragMeaning(edit.points);
  // A dot of the thinnest brush could fall between the pixels' centres.
  if (edit.width === 1 && length(edit.points) < 1) edit.points = [edit.points[0].map((x) => Math.floor(x) + 0.5)];
  submit(edit);
}

// Two fingers move and zoom the view.
function pinch(event) {
  const other = [...fingers].find(([id]) => id !== event.pointerId)[1];
  const [before, now] = [fingers.get(event.pointerId), [event.offsetX, event.offsetY]];
  pan((now[0] - before[0]) / 2, (now[1] - before[1]) / 2);
  zoom(distance(now, other) / distance(before, other) || 1, (now[0] + other[0]) / 2, (now[1] + other[1]) / 2);
}

canvas.onpointerdown = (event) => {
  if (!state.image) return;
  event.preventDefault();
  if (event.pointerType === "touch") fingers.set(event.pointerId, [event.offsetX, event.offsetY]);
  // A hand that rests on the screen gives way to a pen, and a first finger to a second.
  if (pressed && !fingers.has(pressed.id)) return;
  sketch.edit = sketch.mark = pressed = null;
  if (event.pointerType === "touch" && fingers.size > 1) return;
  document.activeElement.blur();
  canvas.setPointerCapture(event.pointerId);
  const tool = event.button === PEN_ERASER ? "eraser" : state.tool;
  const pans = tool === "pan" || sketch.panning || [MIDDLE_BUTTON, RIGHT_BUTTON].includes(event.button);
  pressed = { id: event.pointerId, pans, first: event, last: event };
  if (pans) return;
  if (state.label === null) return byId("name").focus();
  sketch.edit = newEdit(tool, [at(event)]);
  emit("redraw");
};

canvas.onpointermove = (event) => {
  if (fingers.has(event.pointerId)) {
    if (fingers.size === 2 && !pressed) pinch(event);
    fingers.set(event.pointerId, [event.offsetX, event.offsetY]);
  }
  if (pressed && pressed.id !== event.pointerId) return;
  sketch.cursor = at(event);
  if (pressed?.pans) pan(event.clientX - pressed.last.clientX, event.clientY - pressed.last.clientY);
  sketch.edit?.points.push(...(event.getCoalescedEvents?.() ?? []).slice(0, -1).map(at), at(event));
  if (pressed) pressed.last = event;
  emit("redraw");
};

canvas.onpointerup = canvas.onpointercancel = (event) => {
  fingers.delete(event.pointerId);
  if (pressed?.id !== event.pointerId) return;
  const { button, clientX, clientY } = pressed.first;
  const isRightClick = button === RIGHT_BUTTON && distance([clientX, clientY], [event.clientX, event.clientY]) < 3;
  if (isRightClick && state.session.objects) submit(newEdit("remove", [at(event)]));
  pressed = null;
  finish();
  emit("released");
};

canvas.onpointerleave = () => {
  sketch.cursor = null;
  emit("redraw");
};
canvas.oncontextmenu = (event) => event.preventDefault();

// Browsers report a trackpad's pinch as a wheel with Ctrl held.
canvas.onwheel = (event) => {
  event.preventDefault();
  if (!(event.ctrlKey || event.metaKey)) return pan(-event.deltaX, -event.deltaY);
  zoom(Math.exp(-Math.max(-30, Math.min(event.deltaY, 30)) / 100), event.offsetX, event.offsetY);
};

on("leaving", () => (finish(), (sketch.mark = null)));
addEventListener("beforeunload", (event) => [...polygons.values()].some((points) => points.length) && event.preventDefault());
