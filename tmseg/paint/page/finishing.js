// The way to the number: train, label the folder, check a random sample. Also the background's news.
import { byId, coalesced, element, emit, get, on, post, state } from "./common.js";
import { open } from "./images.js";
import { waiting } from "./saving.js";
import { sketch } from "./tools.js";

const POLL_MS = 1000;
const MOST_ROWS = 500;
const OBJECT_FIGURES = { count_per_image: "Count per image", d50: "Median diameter", area_fraction: "Area fraction" };
const CLASS_FIGURES = { area_fraction: "Area fraction" };
const THREE_DIGITS = { minimumSignificantDigits: 3, maximumSignificantDigits: 3 };
let progress = { sample: {} };
let shownModel = null;
let corrected = false; // Whether this tab has asked to correct by the sample as it is now.

const rounded = (number) => (number === null ? "–" : number.toLocaleString(undefined, THREE_DIGITS));
const unchecked = () => Object.keys(progress.sample).filter((key) => !progress.sample[key]);

function fill(id, rows) {
  const row = (cells) => element("tr", {}, ...cells.map((text) => element("td", {}, text)));
  byId(id).replaceChildren(...rows.map(row));
}

function showFigures({ set, corrected, rows }) {
  const figures = Object.entries(state.session.objects ? OBJECT_FIGURES : CLASS_FIGURES);
  const classes = corrected ?? set;
  // A corrected figure has its interval and the model's own figure on a second line.
  fill("figures", classes.flatMap((row) => figures.flatMap(([column, title]) => {
    const [value, low, high, plain] = ["", "_low", "_high", "_plain"].map((end) => rounded(row[column + end] ?? null));
    const unit = column === "d50" ? ` ${(row.unit ?? "").replace(/^um$/, "µm")}` : "";
    const first = [(classes.length > 1 ? `${row.name}: ` : "") + title, value + unit];
    return corrected ? [first, [`the model alone: ${plain}`, `${low} to ${high}`]] : [first];
  })));
  byId("figures").classList.toggle("corrected", Boolean(corrected));
  byId("interval").textContent = corrected
    ? `Corrected by ${corrected[0]?.checked ?? 0} checked images, with 95% intervals for this folder.`
    : "As the model found them, with its mistakes. Step 3 corrects for those.";
  const listed = rows.filter((row) => !state.session.objects || row.label).slice(0, MOST_ROWS);
  const cells = listed.map((row) => [row.image, row.name, state.session.objects ? row.regions : rounded(row.fraction)]);
  fill("counts", [["image", "class", state.session.objects ? "count" : "fraction"], ...cells]);
}

function showSample() {
  const keys = Object.keys(progress.sample);
  byId("draw_sample").textContent = keys.length ? "Check one more" : "3. Check a random sample";
  byId("checking").textContent = unchecked().length
    ? `${keys.length - unchecked().length} of ${keys.length} checked. Correct every mistake in each, then press A.`
    : "";
  byId("sample").replaceChildren(...keys.map((key, place) => element(
    "button",
    { title: key, ariaPressed: key === state.image?.key, onclick: () => open(key) },
    `${place + 1}${progress.sample[key] ? " ✓" : ""}`,
  )));
  byId("to-check").hidden = !unchecked().includes(state.image?.key);
}

function showSource() {
  const source = [state.prediction?.source, progress.teaching].filter(Boolean).join("; ");
  for (const label of document.querySelectorAll(".source")) label.textContent = source;
  byId("quick").hidden = !state.quick && state.prediction?.source !== "your model";
}

function showResults() {
  const { running, failure, outdated, model, notes, scores, rows, commands } = progress;
  const next = !model || outdated ? "train" : !rows ? "label" : progress.corrected || unchecked().length ? "" : "draw_sample";
  const isAnyLeft = state.session.drawn.length + Object.keys(progress.sample).length < state.session.images.length;
  const maySample = rows && !outdated && !unchecked().length && (isAnyLeft || !progress.corrected);
  const needs = { train: true, label: model && !outdated, draw_sample: maySample };
  for (const [id, isReady] of Object.entries(needs)) {
    Object.assign(byId(id), { disabled: Boolean(running) || !isReady, className: id === next ? "main" : "" });
  }
  byId("running").hidden = !running;
  byId("cancel").hidden = running !== "train";
  byId("failure").textContent = failure ?? "";
  byId("outdated").hidden = !outdated;
  byId("finish").classList.toggle("outdated", Boolean(outdated));
  byId("trained").hidden = byId("commanding").hidden = !model;
  byId("outcome").textContent = `Saved ${model}`;
  fill("scores", (scores ?? []).map(([name, score]) => [name, score === null ? "too little drawn" : score.toFixed(3)]));
  byId("left-out").textContent = [...notes ?? [], ...progress.doubts ?? []].join(" ");
  byId("labelled").hidden = !rows;
  if (rows) showFigures(progress);
  byId("table").title = `It is also in ${progress.table}`;
  byId("commands").textContent = commands ?? "";
  showSample();
}

// A new model's prediction waits until the pointer is lifted, so that nothing moves under a stroke.
function showNewestModel() {
  if (sketch.edit || shownModel === progress.taught) return;
  if (shownModel !== null) emit("another model");
  shownModel = progress.taught;
}

function takeIn(news) {
  const [before, wasUnchecked] = [progress, unchecked()];
  progress = news;
  const steady = (each) => JSON.stringify({ ...each, progress: null, teaching: null });
  if (steady(news) !== steady(before)) (showResults(), emit("sample", news.sample));
  if (news.progress) byId("progress").value = news.progress;
  else byId("progress").removeAttribute("value");
  showSource();
  showNewestModel();
  if (before.running && !news.running) byId("finish").scrollIntoView({ block: "nearest" });
  // The user is led on when a sample has been drawn, and whenever an image of it is done.
  const isDone = wasUnchecked.includes(state.image?.key) && !unchecked().includes(state.image.key);
  if (isDone || (before.running === "draw_sample" && !news.running)) open(unchecked()[0]);
  const isDue = news.rows && !news.outdated && !news.corrected && Object.keys(news.sample).length && !unchecked().length;
  if (isDue && !news.running && !corrected && !waiting.length) {
    corrected = true;
    start("correct");
  }
}

const poll = coalesced(async () => {
  const news = await get("progress").catch(() => null); // Saving tells the user if the server is gone.
  if (news) takeIn(news);
});

async function start(step) {
  if (waiting.length) return emit("notice", "Some edits are not saved yet.");
  corrected = step === "correct";
  try {
    takeIn({ ...(await post(`start/${step}`)), running: step });
  } catch (error) {
    emit("notice", error.message);
  }
}

for (const step of ["train", "label", "draw_sample"]) byId(step).onclick = () => start(step);
byId("cancel").onclick = () => post("cancel");
on("started", () => (poll(), setInterval(() => document.hidden || poll(), POLL_MS)));
on("changed", () => (corrected = false));
on("opened", showSample);
on("predicted", showSource);
on("released", showNewestModel);
