// How the image and the mask are shown. None of this changes what the model sees.
import { byId, element, emit, on, recall, remember, state } from "./common.js";

const COLOURS = { 1: ["#ffffff"], 2: ["#00ff00", "#ff00ff"] };
const MANY_COLOURS = ["#ff0000", "#00ff00", "#0000ff", "#ff00ff", "#00ffff", "#ffff00", "#ffffff"];

let channels = [];
export const shownChannels = () => channels.filter((channel) => channel.shown);
export const maskStyle = { opacity: 0.6, outlines: false };

function channelRow(channel, name, save) {
  const input = (setting, properties) => {
    const made = element("input", { ariaLabel: `${name}: ${setting}`, title: `${name}: ${setting}`, ...properties });
    const isSwitch = made.type === "checkbox";
    made[isSwitch ? "checked" : "value"] = channel[setting];
    made.oninput = () => {
      channel[setting] = isSwitch ? made.checked : made.type === "range" ? Number(made.value) : made.value;
      save();
      emit("contrast");
    };
    return made;
  };
  const level = { type: "range", min: 0, max: 1, step: 0.01 };
  const label = element("label", { title: name }, input("shown", { type: "checkbox" }), name);
  return element("div", {}, label, input("colour", { type: "color" }), input("black", level), input("white", level));
}

// Images with the same bands share their settings.
export function showChannels({ bands }) {
  const [setting, colours] = [`channels ${bands}`, COLOURS[bands.length] ?? MANY_COLOURS];
  const usual = (_, band) => ({ band, shown: band < 3, colour: colours[band % colours.length], black: 0, white: 1 });
  channels = recall(setting) ?? bands.map(usual);
  const rows = channels.map((channel) => channelRow(channel, bands[channel.band], () => remember(setting, channels)));
  byId("channels").replaceChildren(...rows);
}

function setMaskStyle(change) {
  remember("mask", Object.assign(maskStyle, change));
  byId("opacity").value = maskStyle.opacity;
  byId("outlines").ariaPressed = maskStyle.outlines;
  emit("redraw");
}

byId("opacity").oninput = () => setMaskStyle({ opacity: Number(byId("opacity").value) });
byId("outlines").onclick = () => setMaskStyle({ outlines: !maskStyle.outlines });
on("started", () => setMaskStyle(recall("mask") ?? { opacity: state.session.objects ? 0.3 : 0.6 }));
