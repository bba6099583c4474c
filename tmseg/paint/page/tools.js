// Turning a mouse, a pen or a trackpad into edits and moves of the view.
import { byId, emit, on, state } from "./common.js";
import { submit } from "./saving.js";
import { inImage, pan, view, zoom } from "./view.js";

const canvas = byId("canvas");
const PEN_ERASER = 5;
// In the canvas's pixels: a click this near the first corner closes a polygon.
const NEAR = 8;

// The edit that is being drawn, and where the pointer is.
export const sketch = { edit: null, cursor: null, panning: false };
let pressed = null;

const at = (event) => inImage(event.offsetX, event.offsetY);
const isNear = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]) * view.zoom < NEAR;

export function finish() {
  const { edit } = sketch;
  if (edit?.tool === "polygon") edit.width = 0;
  if (edit && (edit.tool !== "polygon" || edit.points.length > 2)) submit(edit);
  abandon();
}

export function abandon() {
  sketch.edit = pressed = null;
  emit("redraw");
}

function begin(tool) {
  const { objects, classes } = state.session;
  const label = objects && tool === "brush" ? 0 : state.label;
  if (label >= classes.length && tool !== "eraser") return byId("name").focus();
  const width = tool === "polygon" ? 2 / view.zoom : Math.max(1, byId("size").value / view.zoom);
  return { key: state.image.key, tool, label, width, points: [] };
}

canvas.onpointerdown = (event) => {
  // A hand that rests on the screen must not break into a pen's stroke.
  if (!state.image || pressed) return;
  event.preventDefault();
  document.activeElement.blur();
  canvas.setPointerCapture(event.pointerId);
  const tool = event.button === PEN_ERASER ? "eraser" : state.tool;
  const pans = tool === "pan" || sketch.panning || [1, 2].includes(event.button);
  pressed = { id: event.pointerId, pans, start: at(event), last: event, dragged: false };
  if (pans) return;
  if (tool === "delete") return submit({ key: state.image.key, tool, at: at(event) });
  sketch.edit ??= begin(tool);
  const points = sketch.edit?.points ?? [];
  const closes = points.length > 2 && [points[0], points.at(-1)].some((p) => isNear(p, at(event)));
  if (closes) return finish();
  points.push(at(event));
  emit("redraw");
};

canvas.onpointermove = (event) => {
  sketch.cursor = at(event);
  if (pressed?.id === event.pointerId) {
    pressed.dragged ||= !isNear(pressed.start, sketch.cursor);
    if (pressed.pans) pan(event.clientX - pressed.last.clientX, event.clientY - pressed.last.clientY);
    else if (sketch.edit && (pressed.dragged || sketch.edit.tool !== "polygon")) {
      sketch.edit.points.push(...(event.getCoalescedEvents?.() ?? []).slice(0, -1).map(at), at(event));
    }
    pressed.last = event;
  }
  emit("redraw");
};

canvas.onpointerup = canvas.onpointercancel = (event) => {
  if (pressed?.id !== event.pointerId) return;
  if (!pressed.pans && (pressed.dragged || sketch.edit?.tool !== "polygon")) finish();
  pressed = null;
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

on("leaving", finish);
