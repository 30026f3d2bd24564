// The one module that knows plotly.
import { colour, onThemeChange } from "xpulse/theme";

const CONFIG = { displayModeBar: false, responsive: false, showTips: false };
const drawn = new Map();

// Plotly reads a few HTML tags in names and labels, so users' text must pass through this.
export const plainText = (text) => String(text)
  .replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;").replace(/%\{/g, "%&#123;");

// `figure()` returns {traces, layout, config}, in plotly's terms. It is called again when the theme or the element's
// width changes. The element needs a height. Resolves once drawn; then `element.on("plotly_click", …)` works.
export function chart(element, figure) {
  if (!drawn.has(element)) resizes.observe(element);
  drawn.set(element, { figure });
  return redraw(element);
}

// Call this for a chart that leaves the page, or plotly keeps its data.
export function dropChart(element) {
  resizes.unobserve(element);
  if (drawn.delete(element)) Plotly.purge(element);
}

const sizeOf = (element) => `${element.clientWidth}x${element.clientHeight}`;

const resizes = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    const state = drawn.get(target);
    if (!state || !target.clientWidth || state.size === sizeOf(target)) continue;
    requestAnimationFrame(() => drawn.has(target) && redraw(target));
  }
});

onThemeChange(() => [...drawn.keys()].forEach(redraw));

function redraw(element) {
  const state = drawn.get(element);
  const { traces, layout = {}, config } = state.figure(); // it may change the element's size
  state.size = sizeOf(element);
  const size = { width: element.clientWidth || 600, height: element.clientHeight || 280 };
  return Plotly.react(element, traces, { ...themed(layout), ...size }, { ...CONFIG, ...config });
}

function themed(layout) {
  const axis = { gridcolor: colour("grid"), linecolor: colour("line"), zeroline: false, automargin: true };
  const result = {
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: colour("font"), size: 11, color: colour("muted") },
    colorway: Array.from({ length: 8 }, (_, index) => colour(`series-${index}`)),
    margin: { l: 48, r: 12, t: 8, b: 32 },
    hoverlabel: { bgcolor: colour("panel"), bordercolor: colour("line"), font: { color: colour("text"), size: 12 } },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    xaxis: {},
    yaxis: {},
    ...layout,
  };
  for (const name of Object.keys(result)) if (/^[xy]axis\d*$/.test(name)) result[name] = { ...axis, ...result[name] };
  return result;
}
