// What the modules share: the state, events, and requests to the server.

export const state = {
  session: null, // The images' keys, the classes and the folder of masks.
  image: null, // The open image or plane.
  prediction: null, // The name, region and confidences of the prediction that is shown.
  tool: "brush",
  label: 0,
  width: 5, // Of the brush, in the image's pixels.
  style: "fill",
  quick: false, // Whether the user prefers the quick preview to a taught model.
  bare: false, // Whether the key that hides the overlays is held.
};

// The statuses of an edit that met another version of its mask, and of one with nothing to act on.
export const CONFLICT = 409;
export const DECLINED = 410;
// In a layer, a pixel holds its class plus OBJECT times its object's number. Proposals are negated.
export const OBJECT = 256;
export const UNPAINTED = -1;

const events = new EventTarget();
export const on = (name, act) => events.addEventListener(name, (event) => act(event.detail));
export const emit = (name, detail) => events.dispatchEvent(new CustomEvent(name, { detail }));

export const byId = (id) => document.getElementById(id);

// Names only ever enter the page through here or `textContent`, so they stay text.
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Settings that outlast a reload, kept for each folder of masks.
const settingName = (name) => `setting ${state.session.masks} ${name}`;
export const recall = (name) => JSON.parse(localStorage.getItem(settingName(name)));
export const remember = (name, value) => localStorage.setItem(settingName(name), JSON.stringify(value));

// Addresses are relative, so each carries the token of the page's own.
export const address = (route, query) => `${route}?${new URLSearchParams(query)}`;

async function request(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("The server does not answer. If it has stopped, start tmseg paint again.");
  });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response;
}

export const get = async (route, query) => (await request(address(route, query))).json();

export const getPicture = async (route, query) =>
  createImageBitmap(await (await request(address(route, query))).blob());

export const getValues = async (route, query) =>
  new Int32Array(await (await request(address(route, query))).arrayBuffer());

export async function post(route, content = {}) {
  const headers = { "Content-Type": "application/json" };
  return (await request(route, { method: "POST", headers, body: JSON.stringify(content) })).json();
}

// One run at a time. Calls that come during a run become one more run after it.
export function coalesced(work) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    while (wanted) {
      wanted = false;
      await work().catch((error) => emit("hint", error.message));
    }
    running = false;
  };
}

// Takes in what the server says of the classes and the images.
export function updateSession(news) {
  const differs = Object.keys(news).some((name) => JSON.stringify(news[name]) !== JSON.stringify(state.session[name]));
  Object.assign(state.session, news);
  if (differs) emit("session");
}
