// Sending edits to the server in order, and keeping each one until it is on the disk.
import { byId, coalesced, emit, get, on, post, state } from "./common.js";

const CONFLICT = 409;
const RETRY_MS = 2000;
const waiting = [];
// By key, the version of each mask that this tab has seen. The server takes no edit of another.
const revisions = new Map();
const tab = Math.random();
let failure = null;

// The edits that the mask's layer does not show yet.
export const unshown = new Set();

const shelf = () => `unsaved ${state.session.masks} `;

function report() {
  byId("saved").textContent = failure ? "Not saved" : waiting.length ? "Saving…" : "Saved";
  byId("saved").className = failure ? "failed" : "";
  byId("problem").hidden = !failure;
  byId("reason").textContent = `${failure?.message} Unsaved edits kept here: ${waiting.length}.`;
  emit("redraw");
  try {
    const kept = waiting.map((edit) => [edit, revisions.get(edit.key)]);
    if (kept.length) localStorage.setItem(shelf() + tab, JSON.stringify(kept));
    else localStorage.removeItem(shelf() + tab);
  } catch {
    // The browser's storage is full or off. Leaving the page still asks first.
  }
}

const send = coalesced(async () => {
  while (waiting.length && failure?.status !== CONFLICT) {
    const [edit] = waiting;
    try {
      const { revision, drawn } = await post("edit", { ...edit, revision: revisions.get(edit.key) });
      revisions.set(edit.key, revision);
      edit.saved = true;
      failure = null;
      if (waiting[0] === edit) waiting.shift();
      emit("changed", { key: edit.key, drawn });
    } catch (error) {
      failure = waiting.length ? error : null;
      if (error.status === CONFLICT) emit("changed");
      else return setTimeout(send, RETRY_MS);
    } finally {
      report();
    }
  }
});

export function submit(edit) {
  waiting.push(edit);
  unshown.add(edit);
  report();
  send();
}

export const isBusy = () => waiting.length > 0;

// Takes up what a closed tab, or one whose server had stopped, could not save.
export function recover() {
  for (const name of Object.keys(localStorage).filter((name) => name.startsWith(shelf()))) {
    for (const [edit, revision] of JSON.parse(localStorage.getItem(name))) {
      revisions.set(edit.key, revision);
      submit(edit);
    }
    localStorage.removeItem(name);
  }
}

async function goOnFromTheDisk(key) {
  revisions.set(key, (await get("image", { key })).revision);
  failure = null;
}

byId("retry").onclick = async () => {
  if (failure.status === CONFLICT) await goOnFromTheDisk(waiting[0].key);
  send();
};

byId("discard").onclick = async () => {
  const { key } = waiting[0];
  for (const edit of waiting.filter((each) => each.key === key)) {
    waiting.splice(waiting.indexOf(edit), 1);
    unshown.delete(edit);
  }
  await goOnFromTheDisk(key).catch(() => (failure = null));
  report();
  send();
};

on("opened", () => {
  const { key, revision } = state.image;
  if (!waiting.some((edit) => edit.key === key)) revisions.set(key, revision);
});
addEventListener("beforeunload", (event) => waiting.length && event.preventDefault());
