// Sending edits to the server in order, and keeping each one until it is on the disk.
import { CONFLICT, DECLINED, byId, coalesced, emit, get, on, post, state, updateSession } from "./common.js";
import { ifClosed, tab, tellOthers } from "./tabs.js";

const RETRY_MS = 2000;
export const waiting = [];
// By key, the version of each mask that this tab has seen. The server takes no edit of another.
const revisions = new Map();
let failure = null;

// The edits that the mask's layer does not show yet.
export const unshown = new Set();

// The browser's storage has a copy of each tab's waiting edits, under this prefix and its name.
const storagePrefix = () => `unsaved ${state.session.masks} `;
const isWaitedFor = (key) => waiting.some((edit) => edit.key === key);

function report() {
  byId("saved").textContent = failure ? "Not saved" : waiting.length ? "Saving…" : "Saved";
  byId("saved").className = failure ? "failed" : "";
  byId("problem").hidden = !failure;
  byId("reason").textContent = `${failure?.message} Unsaved edits kept here: ${waiting.length}.`;
  emit("redraw");
  try {
    const kept = waiting.map((edit) => [edit, revisions.get(edit.key)]);
    if (kept.length) localStorage.setItem(storagePrefix() + tab, JSON.stringify(kept));
    else localStorage.removeItem(storagePrefix() + tab);
  } catch {
    // The browser's storage is full. Leaving the page still asks first.
  }
}

function drop(edit) {
  if (waiting.includes(edit)) waiting.splice(waiting.indexOf(edit), 1);
  if (!edit.saved) unshown.delete(edit);
  failure = null;
}

const send = coalesced(async () => {
  while (waiting.length && failure?.status !== CONFLICT) {
    const [edit] = waiting;
    try {
      const saved = await post("edit", { ...edit, tab, revision: revisions.get(edit.key) });
      const { revisions: changed, ...news } = saved;
      for (const [key, revision] of Object.entries(changed)) revisions.set(key, revision);
      edit.saved = true;
      drop(edit);
      updateSession(news);
      tellOthers(saved);
      emit("settled", { edit });
      emit("changed");
    } catch (error) {
      failure = waiting.includes(edit) ? error : null;
      if (error.status === DECLINED) {
        drop(edit);
        emit("settled", { edit, refusal: error.message });
      } else if (error.status === CONFLICT) emit("changed");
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

// Takes up what closed tabs could not save. A tab that is still open saves its own edits.
export async function recover() {
  for (const name of Object.keys(localStorage).filter((name) => name.startsWith(storagePrefix()))) {
    await ifClosed(name.slice(storagePrefix().length), () => {
      const kept = JSON.parse(localStorage.getItem(name)) ?? [];
      localStorage.removeItem(name);
      for (const [edit, revision] of kept) {
        if (!isWaitedFor(edit.key)) revisions.set(edit.key, revision);
        submit(edit);
      }
    });
  }
  report();
}

// After a conflict, later edits apply to the mask as it is on the disk now.
async function resolveConflict(key) {
  revisions.set(key, (await get("image", { key })).revision);
  failure = null;
}

byId("retry").onclick = async () => {
  if (failure.status === CONFLICT) await resolveConflict(waiting[0].key);
  send();
};

// Drops the edits of the image that is stuck, or else the one change of a class.
byId("discard").onclick = async () => {
  const [{ key }, { status }] = [waiting[0], failure];
  for (const edit of key ? waiting.filter((each) => each.key === key) : [waiting[0]]) {
    drop(edit);
    emit("settled", { edit, refusal: "Discarded." });
  }
  if (status === CONFLICT) await resolveConflict(key);
  report();
  send();
};

on("described", ({ key, revision }) => isWaitedFor(key) || revisions.set(key, revision));
on("saved elsewhere", ({ revisions: changed, ...news }) => {
  for (const [key, revision] of Object.entries(changed)) emit("described", { key, revision });
  updateSession(news);
  emit("changed");
});
on("reconnected", send);
addEventListener("beforeunload", (event) => waiting.length && event.preventDefault());
