// What frames are called and how they are coloured.
import { el } from "xpulse/dom";
import { has, t } from "xpulse/i18n";
import { isDark } from "xpulse/theme";

// In the order of `Layer` in traces/frames.py, each with its hue and saturation.
const LAYERS = [
  ["group", 220, 8], ["annotation", 75, 38], ["user", 38, 92], ["framework", 218, 26], ["library", 28, 22],
  ["operator", 210, 82], ["runtime", 266, 66], ["kernel", 148, 52], ["communication", 346, 78], ["copy", 184, 56],
];
export const LAYER = Object.fromEntries(LAYERS.map(([name], number) => [name, number]));
const SOURCE = /^(.+)\((-?\d+)\): (.*)$/s;
const WORDY_PREFIX = /^(nn\.Module: |autograd::engine::evaluate_function: )/;
const SHADES = 4;
const palettes = new Map();

export const layerName = (layer) => t(`trace_page.layer.${LAYERS[layer][0]}`);

// Neighbours of one layer differ a little in shade, and a name keeps its shade in every graph.
export function fillOf(layer, shade = 1) {
  const dark = isDark();
  if (!palettes.has(dark)) {
    palettes.set(dark, LAYERS.flatMap(([, hue, saturation]) => Array.from({ length: SHADES }, (_, step) => (dark
      ? `hsl(${hue + 2 * step} ${saturation * 0.66}% ${31 + 2.4 * step}%)`
      : `hsl(${hue + 2 * step} ${saturation}% ${72 + 2.6 * step}%)`))));
  }
  return palettes.get(dark)[layer * SHADES + shade];
}

// `change` is from -1 (gone) to 1 (new).
export function changeFill(change) {
  const strength = Math.round(8 * Math.sqrt(Math.max(0, Math.abs(change) - 0.01))) / 8;
  const lightness = isDark() ? 24 + 18 * strength : 90 - 24 * strength;
  return `hsl(${change > 0 ? 4 : 212} ${(isDark() ? 62 : 86) * strength}% ${lightness}%)`;
}

export const swatch = (fill) => el("i", { class: "swatch", style: `background:${fill}`, "aria-hidden": "true" });

export function sourceOf(name, layer) {
  const found = layer >= LAYER.user && layer <= LAYER.library && SOURCE.exec(name);
  return found ? { file: found[1], line: Number(found[2]), function: found[3] } : null;
}

// `name` is as recorded, `title` is what a table shows, and `label` is what a bar shows.
export function frameOf(name, layer, short = null) {
  const source = sourceOf(name, layer);
  const key = layer === LAYER.group || layer === LAYER.copy ? `trace_page.frame.${name.slice(1, -1).replaceAll(" ", "_")}` : "";
  const title = source?.function ?? (name.startsWith("[") && key && has(key) ? t(key) : short ?? name);
  const place = source && `${source.file}:${source.line}`;
  let hash = 0;
  for (let at = 0; at < name.length; at += 1 + (at >> 5)) hash = (31 * hash + name.charCodeAt(at)) >>> 0;
  const label = source ? `${title}  ${place.slice(place.lastIndexOf("/") + 1)}` : title.replace(WORDY_PREFIX, "");
  return { name, layer, title, place, label, shade: hash % SHADES };
}

export const framesOf = (data) => data.names.map((name, index) => frameOf(name, data.layers[index], data.short[index]));

// With little room, the file's folders are left out so that its name and line show.
export const frameLine = (frame, { isNarrow = false } = {}) => el("span", { class: "frame", title: frame.name },
  swatch(fillOf(frame.layer)), el("span", {}, frame.title),
  frame.place && el("span", { class: "muted" }, isNarrow ? frame.place.split("/").at(-1) : frame.place));

export function legend(frames) {
  const present = new Set(frames.map((frame) => frame.layer));
  return LAYERS.map((_, layer) => layer > 0 && present.has(layer) && el("span", {}, swatch(fillOf(layer)), layerName(layer)));
}
