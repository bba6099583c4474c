// The list of images, their order, and opening one of them or one of its planes.
import { DECLINED, address, byId, coalesced, element, emit, get, on, post, recall, remember, state, updateSession } from "./common.js";
import { showChannels } from "./display.js";
import { submit, waiting } from "./saving.js";
import { fit } from "./view.js";

const ROW_HEIGHT = 52;
const LISTING_MS = 5000;
const NO_IMAGES = "There are no images yet. Put some in the folder, and they appear here.";
const list = byId("images");
const byName = new Intl.Collator(undefined, { numeric: true }).compare;
let order = [];
let wanted = null; // The file that the list marks, even if it cannot be opened.
let wantedPlane = null;
let confidences = null; // By key, while the least sure come first.
let prepared = null;
let sample = {}; // By key, whether an image of the random sample has been checked.

const fileOf = (key) => (order.includes(key) ? key : key.slice(0, key.lastIndexOf("@")));
const filesOf = (keys) => {
  const files = new Set(order);
  return new Set(keys.map((key) => (files.has(key) ? key : key.slice(0, key.lastIndexOf("@")))));
};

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
  const [rows, first] = [byId("rows"), Math.floor(list.scrollTop / ROW_HEIGHT)];
  const [drawn, unusable] = [state.session.drawn, Object.keys(state.session.problems)].map(filesOf);
  const held = new Map([...rows.children].map((row) => [row.title, row]));
  order.slice(first, first + Math.ceil(list.clientHeight / ROW_HEIGHT) + 1).forEach((key, place) => {
    const row = held.get(key) ?? rows.appendChild(
      element("button", { title: key, onclick: () => open(key) }, element("img", { alt: "" }), element("span", {}, key)),
    );
    held.delete(key);
    row.style.top = `${(first + place) * ROW_HEIGHT}px`;
    row.className = unusable.has(key) ? "unusable" : drawn.has(key) ? "drawn" : sample[key] ? "checked" : "";
    row.ariaCurrent = key === wanted;
  });
  for (const row of held.values()) row.remove();
  rows.style.height = `${order.length * ROW_HEIGHT}px`;
  byId("count").textContent = `${drawn.size} of ${order.length} drawn on`;
  loadThumbnails();
}

function sort() {
  const rank = (key) => confidences?.get(key) ?? 1.5; // After those with work left, before the finished.
  order = state.session.images.toSorted((a, b) => rank(a) - rank(b) || byName(a, b));
  showRows();
}

function showImageState() {
  const { key, width, height, planes, locked, diverged } = state.image;
  byId("where").textContent = `${key}, ${width} × ${height}`;
  byId("warning").textContent = locked ?? state.session.problems[key] ?? "";
  byId("diverged").hidden = !diverged;
  byId("stack").hidden = planes.length < 2;
  const drawn = new Set(state.session.drawn);
  byId("drawn-planes").replaceChildren(...planes.filter((plane) => drawn.has(plane)).map((plane) => {
    const mark = element("button", { title: `Drawn on: ${plane}`, onclick: () => open(state.image.file, plane) });
    mark.style.left = `${(100 * planes.indexOf(plane)) / (planes.length - 1)}%`;
    return mark;
  }));
}

const load = coalesced(async () => {
  const [key, before] = [wantedPlane, state.image];
  // The plane that was last open may have left the file since.
  const image = await get("image", { key }).catch(() => get("image", { key: wanted }));
  if (key !== wantedPlane) return;
  emit("leaving");
  state.image = image;
  wantedPlane = image.key;
  history.replaceState(null, "", `#${encodeURIComponent(image.key)}`);
  if (image.planes.length > 1) remember(`plane ${image.file}`, image.key);
  Object.assign(byId("plane"), { max: image.planes.length - 1, value: image.planes.indexOf(image.key) });
  if (String(image.bands) !== String(before?.bands)) showChannels(image);
  showImageState();
  if (image.file !== before?.file) fit();
  emit("described", image);
  emit("opened");
});

// A stack opens on the plane that was last open, or else on the last one drawn on.
export function open(file, plane) {
  if (file === undefined) return;
  wanted = file;
  wantedPlane = plane ?? recall(`plane ${file}`) ?? state.session.drawn.find((key) => key.startsWith(`${file}@`)) ?? file;
  showRows();
  return load();
}

function reveal() {
  const top = order.indexOf(wanted) * ROW_HEIGHT;
  list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + ROW_HEIGHT - list.clientHeight));
}

const neighbour = (by) => order[order.indexOf(wanted) + by];
export const stepImage = (by) => (open(neighbour(by)), reveal());

export function stepPlane(by) {
  const { file, planes } = state.image ?? {};
  const plane = planes?.[by ? planes.indexOf(wantedPlane) + by : byId("plane").value];
  if (plane) open(file, plane);
}

// Images come and go, and another server or program may draw.
const refreshListing = coalesced(async () => {
  if (!document.hidden && !waiting.length) {
    const session = await get("session");
    if (!waiting.length) updateSession(session);
  }
});

on("started", async () => {
  sort();
  const last = decodeURIComponent(location.hash.slice(1));
  if (!order.length) emit("hint", NO_IMAGES);
  else if (order.includes(fileOf(last))) open(fileOf(last), last);
  else open(order[0]);
  reveal();
  setInterval(refreshListing, LISTING_MS);
  addEventListener("focus", refreshListing);
});

// One image at a time, so that the order improves as it goes and drawing keeps the processor.
byId("rank").onclick = async () => {
  const ranking = (confidences = confidences ? null : new Map());
  byId("rank").ariaPressed = Boolean(ranking);
  byId("ranked").textContent = "";
  list.scrollTop = 0;
  sort();
  for (const key of ranking ? [...order] : []) {
    while (waiting.length) await new Promise((resume) => setTimeout(resume, 500));
    const answer = await get("confidence", { key }).catch((error) => error);
    if (confidences !== ranking) return;
    if (answer.message) emit("notice", answer.message);
    if (answer.status === DECLINED) return byId("rank").click();
    ranking.set(key, answer.confidence);
    byId("ranked").textContent = ranking.size < order.length ? ` ${ranking.size}…` : "";
    sort();
  }
  // The arrow keys then go down the ranking from its top.
  if (ranking) wanted = null;
};

for (const [id, take] of [["take-original", true], ["keep-mine", false]]) {
  byId(id).onclick = () => {
    submit({ key: state.image.key, tool: "original", take });
    state.image.diverged = false;
    showImageState();
  };
}

list.onscroll = showRows;
on("sample", (news) => ((sample = news), showRows()));
new ResizeObserver(() => state.session && showRows()).observe(list);
byId("plane").oninput = () => stepPlane(0);
on("session", () => {
  sort();
  if (state.image) showImageState();
  else if (!wanted) open(order[0]);
});
on("reconnected", async () => {
  refreshListing();
  if (state.image) emit("described", await get("image", { key: state.image.key }));
});
// The next plane or image is prepared while this one is drawn on.
on("shown", coalesced(async () => {
  const { key, planes } = state.image;
  if (prepared === key) return;
  prepared = key;
  await post("prepare", { keys: [key, planes[planes.indexOf(key) + 1] ?? neighbour(1) ?? key] });
}));
