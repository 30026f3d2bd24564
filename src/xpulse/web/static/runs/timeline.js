// A run's curves over its cards' charts, all on one time axis and one cursor.
import { choice, el, panel, refill } from "xpulse/dom";
import { t } from "xpulse/i18n";
import { smoothed } from "xpulse/log/smoothing";
import { axisOf, lineOf, metricLabel, shadesOf } from "xpulse/node/metrics";
import { shortNumber } from "xpulse/runs/words";
import { get } from "xpulse/source";
import { offsetName } from "xpulse/time/clock";
import { timeFigure } from "xpulse/time/figure";
import { roundTop } from "xpulse/time/plot";
import { now, range, showLive, zone } from "xpulse/time/view";
import { param, setParams } from "xpulse/url";

const CURVES = ["loss", "reward", "step_time_s", "grad_norm", "learning_rate"];
const SMOOTHED = new Set(["loss", "reward", "grad_norm"]);
const RECENT = [["minutes", 5, 300], ["hours", 1, 3600], ["hours", 24, 86400]];
const LEAST_SPAN_MS = 20_000;

export function timeline(path) {
  const figure = timeFigure({ columns: 2, height: 128 });
  const redraw = () => window.dispatchEvent(new Event("refresh"));
  const smoothing = el("input", { type: "range", min: 0, max: 0.99, step: 0.01, value: 0.6, onchange: redraw });
  const nodes = el("select", { "aria-label": t("node.node"), onchange: () => setParams({ node: nodes.value }) });
  const spans = choice([[null, t("runs.one.whole_run")], ...RECENT.map(([unit, count, seconds]) => [seconds, t(`time.${unit}`, { count })])],
    null, showLive, t("time.range"));
  const zoneName = el("span", { class: "muted" });
  const element = panel({
    title: t("runs.one.timeline"),
    note: t("runs.one.timeline_hint"),
    tools: [el("label", { class: "row muted" }, t("log_page.smoothing"), smoothing), nodes, spans, zoneName, figure.csvButton],
  }, figure);
  element.id = "timeline";
  let [shown, firstChoice] = [{ cells: [] }, null];

  async function refresh({ run, slots, hottest, metrics, throttle_bits, stamp }, report) {
    const names = Object.keys(slots).sort();
    firstChoice ??= hottest;
    const node = [param("node"), firstChoice].find((name) => names.includes(name)) ?? names[0];
    const { start, end } = rangeOf(run);
    const subject = JSON.stringify([stamp, node, start, end, smoothing.value, zone()]);
    if (subject === shown.subject) return;
    refill(nodes, names.map((name) => el("option", { value: name }, name))).hidden = names.length < 2;
    nodes.value = node;
    spans.show(param("start") ? undefined : Number(param("last")) || null);
    zoneName.textContent = offsetName(end, zone());
    const [training, history] = await Promise.all([
      get(`${path}/curves`, { start, end }),
      node ? get("ui/history", { node, metrics: `${Object.keys(metrics)},throttle_reasons`, start, end, points: Math.min(700, figure.plotWidth()) }) : { series: [], marks: [] },
    ]);
    const left = CURVES.filter((name) => report.curves[name]).slice(0, 4).map((name) => curveCell(name, training, Number(smoothing.value)));
    const right = history.series.length ? Object.keys(metrics).map((name) => cardCell({ metrics, throttle_bits }, name, history, slots[node], training.marks)) : [];
    const rows = Array.from({ length: Math.max(left.length, right.length) }, (_, at) => [left[at], right[at]]);
    shown = { subject, cells: rows.flat().filter(Boolean), first: training.curves.loss };
    element.classList.toggle("is-empty", !shown.cells.length);
    await figure.show(shown.cells, { start, end, step: history.step });
  }

  figure.addEventListener("pick", ({ detail: { cell, time } }) => {
    const curve = cell.curve ?? shown.first;
    if (!curve?.times.length) return;
    const nearest = curve.times.reduce((best, one, at) => (Math.abs(one - time) < Math.abs(curve.times[best] - time) ? at : best), 0);
    figure.dispatchEvent(new CustomEvent("pickline", { detail: { line: curve.lines[nearest] }, bubbles: true }));
  });
  return { element, refresh, destroy: () => figure.show([], { start: 0, end: 1 }) };
}

function rangeOf(run) {
  if (param("start") || param("last")) return range();
  const last = run.state === "running" || run.state === "silent" ? Math.max(now(), run.last_output) : run.last_output;
  const margin = Math.max(LEAST_SPAN_MS - (last - run.started), 0.04 * (last - run.started)) / 2;
  return { start: Math.max(0, Math.round(run.started - margin)), end: Math.round(last + margin) };
}

function curveCell(name, { curves, marks }, smoothing) {
  const [curve, evaluated] = [curves[name], curves[`eval_${name}`]];
  const line = (one, label, colour, means = one.values) => ({ label, colour, times: one.times, means, text: shortNumber });
  const isSmoothed = curve?.values.length >= 40 && smoothing > 0 && SMOOTHED.has(name);
  const title = t(`log_page.curve.${name}`);
  const lines = [
    curve && line(curve, isSmoothed ? t("runs.one.raw") : title, isSmoothed ? "faint" : "series-0"),
    isSmoothed && line(curve, t("runs.one.smoothed"), "series-0", smoothed(curve.values, smoothing)),
    evaluated && line(evaluated, t("log_page.evaluation"), "series-1"),
  ].filter(Boolean);
  const values = lines.flatMap(({ means }) => means).filter((value) => value !== null);
  const isBroken = curve?.values.at(-1) === null;
  return {
    title, curve, lines, marks,
    note: curve && (isBroken ? t("runs.one.not_a_number") : shortNumber(curve.values.at(-1))),
    tone: isBroken ? "critical" : null,
    empty: curve ? null : t("runs.one.no_times"),
    axes: [valueAxis(values, name === "loss" || name === "reward")],
    shades: curve ? brokenStretches(curve) : [],
  };
}

// A loss that moves between 2.1 and 2.3 would be a flat line on an axis from 0.
function valueAxis(values, mayFloat) {
  const [lowest, highest] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 1];
  const low = mayFloat ? lowest : Math.min(0, lowest);
  const floor = (size) => Math.floor(low / size) * size;
  const quarter = [1, 1.15, 1.34].map((slack) => roundTop(slack * (highest - low || Math.abs(highest))) / 4)
    .find((size, at) => at === 2 || floor(size) + 4 * size >= highest);
  const min = floor(quarter);
  const tick = (value) => (quarter < 1e-3 && !min && value ? value.toExponential(1) : shortNumber(Number(value.toPrecision(6))));
  return { min, max: min + 4 * quarter, tick };
}

function brokenStretches({ times, values }) {
  const shades = [];
  values.forEach((value, at) => {
    if (value !== null) return;
    if (values[at - 1] === null) shades.at(-1).to = times[at];
    else shades.push({ from: times[at - 1] ?? times[at], to: times[at], label: t("runs.one.not_a_number"), tone: "critical" });
  });
  return shades;
}

function cardCell(facts, metric, history, slots, ownMarks) {
  const isOurs = (slot) => !slots.length || slots.includes(slot);
  const seriesOf = (name) => history.series.filter((series) => series.metric === name && isOurs(series.entity));
  const all = seriesOf(metric);
  const label = (series) => t("web.place.device", { device: series.entity.split(":")[1] });
  const marks = history.marks.filter((mark) => (!mark.device || isOurs(mark.device)) && !mark.link?.startsWith("runs?"));
  return {
    title: metricLabel(metric),
    note: all.length === 1 ? label(all[0]) : null,
    empty: t("runs.one.no_cards"),
    axes: [axisOf(facts, metric, all)],
    lines: all.map((series, at) => lineOf(facts, series, `series-${(at + 2) % 8}`, { label: label(series), band: all.length < 3 })),
    shades: shadesOf(facts, seriesOf("throttle_reasons"), history.step).filter(({ tone }) => tone !== "neutral"),
    marks: [...marks, ...ownMarks],
  };
}
