// A heat map of a run's ranks by step, under the step time: how far each rank's card was from the median rank's.
import { chart, dropChart, plainText } from "xpulse/charts";
import { csv } from "xpulse/csv";
import { choice, download, el, fill, panel } from "xpulse/dom";
import { quantity } from "xpulse/format";
import { t } from "xpulse/i18n";
import { metricLabel } from "xpulse/node/metrics";
import { address, get } from "xpulse/source";
import { colour } from "xpulse/theme";

const FRESH_MS = 30_000;
const NOTABLE_SHARE = 0.15; // of the metric's highest value; slots of one server differ by less
const STRIP_PX = 70;

// The element has `refresh(runId)` and `destroy()`. It is hidden unless the run has several cards and timed steps.
export function rankMap() {
  const [area, tools, said] = [el("div", { "aria-hidden": "true" }), el("span"), el("p", { class: "answer" })];
  const save = el("button", { type: "button", onclick: () => saveCsv(map) }, "CSV");
  const element = panel({ title: t("runs.ranks.title"), note: t("runs.ranks.note"), tools: [tools, save] }, said, area);
  let [map, chosen, asked] = [null, null, {}];

  function draw() {
    const gaps = Object.fromEntries(Object.entries(map.metrics).map(([name, { values }]) => [name, gapsOf(values)]));
    const names = Object.keys(gaps);
    const name = gaps[chosen] ? chosen : names.reduce((best, one) => (gaps[one].share > gaps[best].share ? one : best));
    if (tools.querySelectorAll("button").length !== names.length) {
      fill(tools, choice(names.map((one) => [one, metricLabel(one)]), name, (one) => { chosen = one; draw(); }, t("node.charts.metric")));
    }
    tools.firstChild.show(name);
    fill(said, answerOf(map, name, gaps[name]), map.nodes_left_out > 0 && [" ", t("runs.ranks.left_out", { count: map.nodes_left_out })]);
    area.style.height = `${STRIP_PX + 50 + Math.min(560, Math.max(70, 11 * map.ranks.length))}px`;
    return chart(area, () => figureOf(map, name, gaps[name], area.clientHeight));
  }

  return Object.assign(element, {
    id: "ranks",
    hidden: true,
    destroy: () => dropChart(area),
    async refresh(id) {
      if (asked.id === id && performance.now() - asked.at < FRESH_MS) return;
      ({ map } = await get(`ui/runs/${encodeURIComponent(id)}/ranks`));
      asked = { id, at: performance.now() };
      element.hidden = !map;
      if (map) await draw();
    },
  });
}

function median(values) {
  const known = values.filter((value) => value !== null).sort((a, b) => a - b);
  return (known[(known.length - 1) >> 1] + known[known.length >> 1]) / 2;
}

// Each value less its column's median, and the cell that is furthest from it.
function gapsOf(values) {
  const medians = values[0].map((_, at) => median(values.map((row) => row[at])));
  const cells = values.map((row) => row.map((value, at) => (value === null ? null : value - medians[at])));
  let [top, worst] = [0, { gap: 0 }];
  cells.forEach((gaps, row) => gaps.forEach((gap, at) => {
    top = Math.max(top, values[row][at]);
    if (Math.abs(gap) > 0 && Math.abs(gap) >= Math.abs(worst.gap)) worst = { gap, row, at };
  }));
  return { cells, medians, worst, top, share: Math.abs(worst.gap) / (top || 1) };
}

const placeOf = (one) => `${one.node} ${t("web.place.device", one)}`;
const nameOf = (one) => (one.rank === null ? placeOf(one) : `${t("web.place.rank", one)} (${placeOf(one)})`);

function answerOf({ ranks, steps, metrics }, name, { worst: { row, at }, medians, share }) {
  if (share < NOTABLE_SHARE) return t("runs.ranks.alike", { metric: metricLabel(name) });
  const [value, usual] = [metrics[name].values[row][at], medians[at]].map((one) => quantity(one, metrics[name].unit, 0));
  return [el("a", { href: address("node", { node: ranks[row].node, card: ranks[row].device, metric: name }) }, nameOf(ranks[row])),
    t("runs.ranks.furthest", { metric: metricLabel(name), value, usual, step: steps[at + 1] })];
}

function figureOf({ ranks, steps, step_s: paces, metrics }, name, { cells, worst, top }, height) {
  const { unit, values } = metrics[name];
  const reach = Math.max(Math.abs(worst.gap), NOTABLE_SHARE * top, 1);
  const split = 1 - STRIP_PX / (height - 40);
  const ticks = [...ranks.keys()].filter((row) => row % Math.ceil(ranks.length / 16) === 0);
  return {
    traces: [{
      x: steps, y: [paces[0], ...paces], yaxis: "y2", mode: "lines", line: { shape: "vh", width: 1.5, color: colour("series-0") },
      hovertemplate: `${t("log_page.curve.step_time_s")} %{y:.3~g}<extra></extra>`,
    }, {
      type: "heatmap", x: steps, z: cells, zmin: -reach, zmax: reach, ygap: ranks.length <= 64 ? 1 : 0, hoverongaps: false,
      text: values.map((row, rank) => row.map((value) => plainText(`${nameOf(ranks[rank])}: ${quantity(value, unit, 0)}`))),
      hovertemplate: "%{text} (%{z:+.0f})<extra></extra>",
      colorscale: [[0, colour("series-0")], [0.5, colour("grid")], [1, colour("critical")]],
      colorbar: { thickness: 10, outlinewidth: 0, tickformat: "+~r", ticksuffix: ` ${unit}`, len: split, y: 0, yanchor: "bottom" },
    }],
    layout: {
      showlegend: false,
      xaxis: { showgrid: false, range: [steps[0], steps.at(-1)], tickformat: ",d" },
      yaxis: {
        domain: [0, split - 0.03], range: [ranks.length - 0.5, -0.5], showgrid: false, fixedrange: true, tickvals: ticks,
        ticktext: ticks.map((row) => plainText(`${ranks[row].rank === null ? placeOf(ranks[row]) : t("web.place.rank", ranks[row])} `)),
      },
      yaxis2: { domain: [split, 1], rangemode: "tozero", fixedrange: true, nticks: 3, ticksuffix: " s " },
      annotations: [{ text: t("log_page.curve.step_time_s"), xref: "paper", yref: "paper", x: 0, y: split, yanchor: "bottom", showarrow: false }],
    },
    config: { doubleClick: "reset" },
  };
}

function saveCsv({ ranks, steps, metrics }) {
  const names = Object.keys(metrics);
  const rows = ranks.flatMap(({ rank, node, device }, row) => steps.slice(1).map((step, at) => (
    [rank, node, device, steps[at] + 1, step, ...names.map((name) => metrics[name].values[row][at])])));
  download("ranks.csv", csv([["rank", "node", "device", "first_step", "last_step", ...names], ...rows]), "text/csv");
}
