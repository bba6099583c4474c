// From a layer's values to a picture with one pixel for each of the screen's.
// Outlines are found on the screen, so they stay thin at any zoom.
import { OBJECT, UNPAINTED, state } from "./common.js";
import { view } from "./view.js";

const PROPOSED = "ffe14d";
const UNSURE = "ff5ce1";
const DOUBT = "ffd600";
// A proposal with less confidence than this is marked as unsure.
export const SURE = 0.8;

// A colour as the four bytes of a pixel in ImageData, read as one little-endian number.
function pixel(hex, opacity) {
  const code = parseInt(hex, 16);
  return (Math.round(opacity * 255) << 24) | ((code & 255) << 16) | (code & 0xff00) | (code >> 16);
}

export const colourOf = (label) => state.session.classes[label]?.colour ?? "ffffff";
export const numberOf = (value) => Math.floor(Math.abs(value) / OBJECT);

// A look gives a value's colours: inside, on its edge, and between the dashes of that edge.
export const maskLook = ({ opacity, outlines }, lit) => (value) => {
  const fill = outlines ? 0 : opacity;
  if (value < 0) {
    const colour = state.prediction?.confidences[numberOf(value)] < SURE ? UNSURE : PROPOSED;
    return [pixel(colour, value === lit ? 0.3 : 0), pixel(colour, 1), pixel("000000", 0.6)];
  }
  const colour = colourOf(value % OBJECT);
  const isBackground = state.session.objects && value < OBJECT;
  const edge = isBackground ? pixel("808080", 0.4) : pixel(colour, 1);
  return [pixel(colour, value === lit ? Math.min(fill + 0.25, 1) : fill), edge, edge];
};

export const predictionLook = (style) => (value) => {
  if (style === "doubt") return Array(3).fill(pixel(DOUBT, value / 300));
  const edge = style === "fill" ? pixel("ffffff", 0.8) : pixel(colourOf(value), 1);
  return [pixel(colourOf(value), style === "fill" ? 0.3 : 0), edge, style === "fill" ? edge : pixel("000000", 0.6)];
};

// For each of the screen's pixels along one axis, its place in the layer, or -1 outside it.
function places(length, offset, start, end, step) {
  return Int32Array.from({ length }, (_, at) => {
    const inImage = (at + 0.5 - offset) / view.zoom;
    return inImage < start || inImage >= end ? -1 : Math.floor((inImage - start) / step);
  });
}

export function coloured({ values, left, top, right, bottom, step }, look, width, height) {
  const [columns, rows] = [places(width, view.x, left, right, step), places(height, view.y, top, bottom, step)];
  const stride = Math.ceil((right - left) / step);
  const seen = new Int32Array(width * height).fill(UNPAINTED);
  for (let y = 0; y < height; y++) {
    if (rows[y] < 0) continue;
    for (let x = 0; x < width; x++) if (columns[x] >= 0) seen[y * width + x] = values[rows[y] * stride + columns[x]];
  }
  const picture = new ImageData(width, height);
  const pixels = new Int32Array(picture.data.buffer);
  const known = new Map();
  let [last, colours] = [UNPAINTED, null];
  for (let y = 1; y < height - 1; y++) {
    for (let x = 1, at = y * width + 1; x < width - 1; x++, at++) {
      const value = seen[at];
      if (value === UNPAINTED) continue;
      if (value !== last) {
        if (!known.has(value)) known.set(value, look(value));
        last = value;
        colours = known.get(value);
      }
      const isEdge = seen[at - 1] !== value || seen[at + 1] !== value || seen[at - width] !== value || seen[at + width] !== value;
      pixels[at] = colours[isEdge ? (((x >> 2) + (y >> 2)) % 3 ? 1 : 2) : 0];
    }
  }
  return picture;
}
