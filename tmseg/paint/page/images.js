// The list of images, their order, and opening one of them or one of its planes.
import { address, byId, coalesced, element, emit, get, on, post, state } from "./common.js";
import { isBusy } from "./saving.js";
import { fit } from "./view.js";

const ROW_HEIGHT = 52;
const list = byId("images");
let order = [];
let drawn = new Set();
let wanted = null;
let ranking = null;
let prepared = null;

// One at a time: a browser opens few connections, and saving must always find one free.
const loadThumbnails = coalesced(async () => {
  const image = byId("rows").querySelector("img:not([src])");
  if (!image) return;
  image.src = address("thumbnail", { key: image.parentNode.title });
  loadThumbnails();
  await image.decode().catch(() => (image.alt = "?"));
});

// Only the rows in sight exist, so a folder of any size lists at once.
function showRows() {
  const first = Math.floor(list.scrollTop / ROW_HEIGHT);
  const held = new Map([...byId("rows").children].map((row) => [row.title, row]));
  const rows = order.slice(first, first + Math.ceil(list.clientHeight / ROW_HEIGHT) + 1).map((key) => {
    const row = held.get(key) ?? element(
      "button",
      { title: key, onclick: () => open(key) },
      element("img", { alt: "" }),
      element("span", {}, key),
    );
    const className = drawn.has(key) ? "drawn" : "";
    return Object.assign(row, { className, ariaCurrent: key === state.image?.file });
  });
  Object.assign(byId("rows").style, { height: `${order.length * ROW_HEIGHT}px`, paddingTop: `${first * ROW_HEIGHT}px` });
  byId("rows").replaceChildren(...rows);
  byId("count").textContent = `${drawn.size} of ${order.length} drawn on`;
  loadThumbnails();
}

function showControls({ key, width, height, planes, bands }, before) {
  byId("where").textContent = `${key}, ${width} × ${height}`;
  byId("stack").hidden = planes.length < 2;
  Object.assign(byId("plane"), { max: planes.length - 1, value: planes.indexOf(key) });
  byId("bands").hidden = bands.length < 2;
  if (String(bands) === String(before?.bands)) return;
  byId("bands").querySelectorAll("select").forEach((select, channel) => {
    select.replaceChildren(...bands.map((name, number) => new Option(name, number)));
    select.value = Math.min(channel, bands.length - 1);
  });
}

const load = coalesced(async () => {
  const [image, before] = [await get("image", { key: wanted }), state.image];
  emit("leaving");
  state.image = image;
  history.replaceState(null, "", `#${encodeURIComponent(image.key)}`);
  showControls(image, before);
  if (image.file !== before?.file) fit();
  emit("opened");
  const top = order.indexOf(image.file) * ROW_HEIGHT;
  list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + ROW_HEIGHT - list.clientHeight));
  showRows();
});

function open(key) {
  wanted = key ?? wanted;
  return load();
}

const neighbour = (by) => order[order.indexOf(state.image?.file) + by];
export const stepImage = (by) => open(order.includes(wanted) ? order[order.indexOf(wanted) + by] : neighbour(by));
export const stepPlane = (by) => open(state.image?.planes[Number(byId("plane").value) + by]);

export async function showImages() {
  order = state.session.images;
  drawn = new Set(state.session.drawn);
  const last = decodeURIComponent(location.hash.slice(1));
  if (last) await open(last);
  if (order.length && !state.image) await open(order[0]);
  showRows();
}

// One image at a time, so that the order improves as it goes and drawing keeps the processor.
byId("rank").onchange = async () => {
  const confidences = (ranking = new Map());
  order = state.session.images;
  byId("ranked").textContent = "";
  showRows();
  for (const key of byId("rank").checked ? state.session.images : []) {
    while (isBusy()) await new Promise((resume) => setTimeout(resume, 500));
    const confidence = await get("confidence", { key }).catch((error) => emit("hint", error.message));
    if (ranking !== confidences) return;
    if (confidence === null) return byId("rank").click();
    confidences.set(key, confidence ?? 1);
    order = order.toSorted((a, b) => (confidences.get(a) ?? 2) - (confidences.get(b) ?? 2));
    byId("ranked").textContent = confidences.size < order.length ? `${confidences.size}…` : "";
    showRows();
  }
};

list.onscroll = showRows;
byId("plane").oninput = () => stepPlane(0);
on("changed", (edit) => {
  if (edit?.drawn) drawn = new Set(edit.drawn);
  showRows();
});
// The next plane or image is embedded while this one is drawn on.
on("shown", coalesced(async () => {
  const { key, planes } = state.image;
  if (prepared === key) return;
  prepared = key;
  await post("prepare", { keys: [key, planes[planes.indexOf(key) + 1] ?? neighbour(1) ?? key] });
}));
