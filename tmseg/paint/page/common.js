// What the modules share: the state, events, and requests to the server.

export const state = {
  session: null, // The images' keys, the classes and the folder of masks.
  image: null, // The open image or plane.
  tool: "brush",
  label: 0,
  style: "fill",
  bare: false, // Whether the key that hides the overlays is held.
};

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
