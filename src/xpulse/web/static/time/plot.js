// Turns a figure's cells into plotly's traces and layout. See figure.js for what a cell is.
// Plotly draws the data alone. Its axes took half of each refresh, so the cells carry their own.
import { colour, faded } from "xpulse/theme";

// A little headroom keeps a line at the top whole.
export const rangeOf = ({ min = 0, max }) => [min, max + (max - min) * 0.04];

// `boxes` are the cells' plot areas in pixels, within a figure of `width` by `height`.
export function plot(cells, boxes, { width, height, start, end }) {
  const traces = [];
  const layout = { margin: { l: 0, r: 0, t: 0, b: 0 }, showlegend: false };
  const suffix = (count) => (count > 1 ? count : "");
  const bare = { visible: false, automargin: false, fixedrange: true, type: "linear" };
  let yCount = 0;
  cells.forEach((cell, index) => {
    const box = boxes[index];
    const x = `x${suffix(index + 1)}`;
    const ys = cell.axes.map(() => `y${suffix(++yCount)}`);
    const across = [box.left / width, (box.left + box.width) / width];
    const up = [1 - (box.top + box.height) / height, 1 - box.top / height];
    layout[x.replace("x", "xaxis")] = { ...bare, anchor: ys[0], range: [start, end], domain: across };
    cell.axes.forEach((axis, at) => {
      layout[ys[at].replace("y", "yaxis")] = { ...bare, anchor: x, range: rangeOf(axis), domain: up };
    });
    traces.push(...shading(cell).map((one) => ({ ...one, xaxis: x, yaxis: ys[0] })));
    for (const line of cell.lines) traces.push(...lineTraces(line).map((one) => ({ ...one, xaxis: x, yaxis: ys[line.axis ?? 0] })));
  });
  return { traces, layout, config: { staticPlot: true } };
}

function lineTraces({ times, means, lows, highs, colour: name, band = true }) {
  const tint = colour(name);
  const isAlone = (at) => means[at] !== null && (means[at - 1] ?? null) === null && (means[at + 1] ?? null) === null;
  const alone = means.map((_, at) => at).filter(isAlone);
  return [
    lows && band && { ...outline(times, lows, highs), mode: "lines", fill: "toself", fillcolor: faded(tint, 0.16), line: { width: 0.5, color: faded(tint, 0.25) } },
    { x: times, y: means, mode: "lines", line: { color: tint, width: 1.5 } },
    alone.length && { x: alone.map((at) => times[at]), y: alone.map((at) => means[at]), mode: "markers", marker: { color: tint, size: 4 } },
  ].filter(Boolean);
}

// One closed shape for each stretch between gaps.
function outline(times, lows, highs) {
  const [x, y] = [[], []];
  for (let first = 0, at = 0; at <= times.length; at++) {
    if (at < times.length && lows[at] !== null) continue;
    x.push(...times.slice(first, at), ...times.slice(first, at).reverse(), null);
    y.push(...highs.slice(first, at), ...lows.slice(first, at).reverse(), null);
    first = at + 1;
  }
  return { x, y };
}

// As traces, since plotly redraws shapes far more slowly.
function shading({ shades = [], axes }) {
  const [low, top] = rangeOf(axes[0]);
  return [...new Set(shades.map((shade) => shade.tone))].map((tone) => {
    const own = shades.filter((shade) => shade.tone === tone);
    return {
      x: own.flatMap(({ from, to }) => [from, from, to, to, null]), y: own.flatMap(() => [low, top, top, low, null]),
      mode: "none", fill: "toself", fillcolor: faded(colour(tone), 0.13),
    };
  });
}

// A top for an axis whose quarters are round numbers.
export function roundTop(highest) {
  if (!(highest > 0)) return 1;
  const power = 10 ** Math.floor(Math.log10(highest / 4));
  return 4 * power * [1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10].find((size) => 4 * power * size >= highest);
}
