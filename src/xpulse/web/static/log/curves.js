// A run's curves against the step or the clock. The data is web/log_report.py's `page_data`.
import { chart, dropChart, plainText } from "xpulse/charts";
import { csv } from "xpulse/csv";
import { choice, download, el, fill, panel } from "xpulse/dom";
import { pick, t } from "xpulse/i18n";
import { changeAgainst, changesAlong } from "xpulse/log/against";
import { smoothed } from "xpulse/log/smoothing";
import { colour, faded } from "xpulse/theme";

// Each chart is named after its first curve. An evaluation's curve joins that of training.
const CHARTS = [
  ["loss", "eval_loss"], ["reward"], ["accuracy", "eval_accuracy"], ["margin"], ["learning_rate"], ["grad_norm"],
  ["step_time_s"], ["kl"], ["memory_gb"], ["tokens_per_second"],
];
const EXACT = new Set(["learning_rate", "memory_gb", "eval_loss", "eval_accuracy"]);
// On an axis fitted to it, a steady step time would show its rounding as spikes.
const FROM_ZERO = new Set(["step_time_s", "tokens_per_second", "memory_gb", "learning_rate", "grad_norm"]);
const MARKED = new Set(["loss", "metrics", "errors"]);
const short = (value) => (value === null ? "NaN" : Math.abs(value) < 1e-3 && value ? value.toExponential(2) : String(Number(value.toPrecision(4))));
const signedShare = (share) => share.toLocaleString("en", { style: "percent", signDisplay: "exceptZero", maximumFractionDigits: 1 });

// The element has `update(data)`, which keeps the zoom and the reader's choices, and `destroy()`.
// A click on a point sends a `pickline` event with the line's number.
export function curves(data) {
  const view = { axis: "step", scale: "linear", smoothing: data.curves.loss?.steps.length >= 40 ? 0.6 : 0, range: null };
  const cells = new Map();
  const grid = el("div", { class: "run-curves" });
  const picked = el("div", { class: "picked muted" }, t("log_page.hint"));
  const set = (changes) => { Object.assign(view, changes); return draw(); };
  const axes = choice([["step", t("log_page.by_step")], ["clock", t("log_page.by_clock")]], "step", (axis) => set({ axis, range: null }));
  const element = panel({
    title: t("log_page.curves"),
    tools: [
      el("label", { class: "row muted" }, t("log_page.smoothing"), el("input", {
        type: "range", min: 0, max: 0.99, step: 0.01, value: view.smoothing,
        oninput: (event) => set({ smoothing: Number(event.target.value) }),
      })),
      axes,
      choice([["linear", t("log_page.linear")], ["log", t("log_page.logarithmic")]], "linear", (scale) => set({ scale })),
      el("button", { type: "button", onclick: () => saveCsv(data) }, "CSV"),
    ],
  }, grid, picked);

  function cellFor(name) {
    if (!cells.has(name)) {
      const [area, last] = [el("div", { class: "area" }), el("strong")];
      const figure = el("figure", { "data-curve": name }, el("figcaption", {}, el("h3", {}, t(`log_page.curve.${name}`)), last), area);
      cells.set(name, { figure, area, last });
    }
    return cells.get(name);
  }

  function listen(area) {
    area.on("plotly_click", ({ points }) => {
      const [line, quote] = data.quotes[points.find((point) => point.customdata >= 0)?.customdata] ?? [];
      if (quote) fill(picked, line && t("web.place.line", { line }), el("pre", {}, quote));
      if (line) element.dispatchEvent(new CustomEvent("pickline", { detail: { line }, bubbles: true }));
    });
    area.on("plotly_relayout", (change) => {
      if ("xaxis.range[0]" in change) set({ range: [change["xaxis.range[0]"], change["xaxis.range[1]"]] });
      else if (change["xaxis.autorange"]) set({ range: null });
    });
  }

  async function draw() {
    const shown = CHARTS.filter((names) => names.some((name) => data.curves[name]));
    const figures = shown.map(([name]) => cellFor(name).figure);
    if (figures.length !== grid.children.length || figures.some((figure, at) => figure !== grid.children[at])) fill(grid, figures);
    element.hidden = !shown.length;
    axes.hidden = !data.curves.loss?.times;
    await Promise.resolve(); // a new element is on the page, and has a size, only after its maker returns
    await Promise.all(shown.map(async (names) => {
      const cell = cellFor(names[0]);
      const name = names.find((one) => data.curves[one]);
      fill(cell.last, differenceOf(data.curves[name], data.baseline?.curves[name]), short(data.curves[name].values.at(-1)));
      await chart(cell.area, () => figureOf(data, names, view));
      if (cell.listensTo !== cell.area.on) listen(cell.area);
      cell.listensTo = cell.area.on;
    }));
  }

  element.update = (next) => { data = next; return draw(); };
  element.destroy = () => cells.forEach(({ area }) => dropChart(area));
  element.drawn = draw();
  return element;
}

function differenceOf(curve, baseline) {
  const found = baseline && changeAgainst(curve, baseline);
  return found && el("span", { class: "against muted" }, t("log_page.against", { ...found, change: signedShare(found.change) }));
}

function figureOf(data, names, { axis, scale, smoothing, range }) {
  const byClock = axis === "clock";
  const traces = [];
  [data, data.baseline].forEach((run, other) => names.forEach((name, evaluates) => {
    const curve = run?.curves[name];
    if (!curve || (byClock && !curve.times)) return;
    const tint = colour(other ? `series-${evaluates ? 4 : 2}` : `series-${evaluates}`);
    const title = t(`log_page.${evaluates ? "evaluation" : "training"}`);
    const label = other ? plainText(`${run.name.slice(0, 40)}${evaluates ? ` · ${title}` : ""}`) : title;
    const x = byClock ? curve.times.map((time) => time && new Date(time)) : curve.steps;
    const isSmoothed = smoothing > 0 && !EXACT.has(name) && x.length > 2;
    const line = { color: tint, width: 1.8, dash: other ? "5px,3px" : "solid" };
    const changes = !other && data.baseline?.curves[name] && changesAlong(curve, data.baseline.curves[name]);
    traces.push({
      text: changes ? changes.map((change) => (change === null ? "" : ` (${signedShare(change)})`)) : "",
      x, y: curve.values, name: label, legendgroup: label, showlegend: !isSmoothed, customdata: curve.quotes,
      mode: x.length <= 40 && (evaluates || x.length <= 12) ? "lines+markers" : "lines", marker: { size: 5, color: tint },
      line: isSmoothed ? { color: faded(tint, 0.28), width: 1 } : line, hovertemplate: changes ? "%{y:.4~g}%{text}" : "%{y:.4~g}",
    });
    if (isSmoothed) traces.push({ x, y: smoothed(curve.values, smoothing), name: label, legendgroup: label, mode: "lines", line, hoverinfo: "skip" });
    const broken = x.filter((_, at) => curve.values[at] === null);
    const top = Math.max(0, ...curve.values) || 1;
    if (broken.length) traces.push({ x: broken, y: broken.map(() => top), name: "NaN", mode: "markers", marker: { symbol: "x", size: 6, color: colour("critical") }, hovertemplate: "NaN<extra></extra>" });
  }));
  const hasLegend = !data.baseline || names.some((name) => name.endsWith("loss")) || !data.curves.loss; // one legend names the baseline for all
  const marks = byClock || names[0] !== "loss" ? [] : data.checks.filter((check) => (
    check.severity !== "info" && MARKED.has(check.section) && check.place.step !== null));
  return {
    traces,
    layout: {
      hovermode: "x unified", showlegend: hasLegend && new Set(traces.map((trace) => trace.name)).size > 1, margin: { l: 44, r: 10, t: 8, b: 24 },
      legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom" },
      xaxis: { ...(range ? { range: [...range] } : { autorange: true }), type: byClock ? "date" : "linear", showline: true, hoverformat: byClock ? undefined : ",d" },
      yaxis: { type: scale, fixedrange: true, rangemode: FROM_ZERO.has(names[0]) ? "tozero" : "normal", exponentformat: names[0] === "learning_rate" ? "e" : "SI" },
      shapes: marks.map(({ place, severity }) => ({
        type: "line", x0: place.step, x1: place.step, yref: "paper", y0: 0, y1: 1, line: { color: colour(severity), width: 1, dash: "4px,3px" },
      })),
      annotations: marks.map(({ place, severity, title }, at) => ({
        // On a phone, words beside their step would stretch the axis.
        ...(innerWidth < 700 ? { xref: "paper", x: 0, xanchor: "left" } : { x: place.step, xanchor: place.step > data.curves.loss?.steps.at(-1) / 2 ? "right" : "left" }),
        yref: "paper", y: 1 - 0.07 * at, yanchor: "top",
        showarrow: false, text: plainText(pick(title)), font: { color: colour(severity) },
      })),
    },
    config: { doubleClick: "autosize" },
  };
}

function saveCsv(data) {
  const rows = Object.entries(data.curves).flatMap(([name, { steps, values, times }]) => steps.map((step, at) => (
    [name, step, values[at] ?? "nan", times?.[at] ? new Date(times[at]).toISOString() : null])));
  download("curves.csv", csv([["metric", "step", "value", "time"], ...rows]), "text/csv");
}
