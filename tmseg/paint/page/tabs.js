// This tab among the browser's others that paint in the same folder.
import { emit, state } from "./common.js";

let channel = null;

// Holds a lock until the tab closes, so that other tabs can tell that its name is in use.
const claim = (name) => new Promise((answer) => {
  navigator.locks.request(name, { ifAvailable: true }, (lock) => {
    answer(Boolean(lock));
    return lock && new Promise(() => {});
  });
});

// A reloaded tab keeps its name, and so its undo. A duplicated tab finds the name taken.
if (!(sessionStorage.tab && (await claim(sessionStorage.tab)))) {
  sessionStorage.tab = crypto.randomUUID();
  await claim(sessionStorage.tab);
}
export const tab = sessionStorage.tab;

// Does something for a tab that is closed. No two tabs can do so at the same time.
export const ifClosed = (name, act) =>
  name === tab ? act() : navigator.locks.request(name, { ifAvailable: true }, (lock) => lock && act());

export const tellOthers = (saved) => channel.postMessage({ saved });

// A restarted server has a new token. Its first page passes that on, so older tabs work again.
export function meetOthers() {
  channel = new BroadcastChannel(state.session.masks);
  channel.onmessage = ({ data: { saved, path } }) => {
    if (saved) emit("saved elsewhere", saved);
    else if (path !== location.pathname) {
      history.replaceState(null, "", path + location.hash);
      emit("reconnected");
    }
  };
  channel.postMessage({ path: location.pathname });
}
