// The CPU/GPU summary: where the time goes, step by step, and on what.
import { el, panel } from "xpulse/dom";
import { t } from "xpulse/i18n";
import { table } from "xpulse/table";
import { colour } from "xpulse/theme";
import { swatch } from "xpulse/trace/frames";
import { emptyPanel, figure, lazyChart, name, share, tablePanel, time, words } from "xpulse/trace/parts";
import { duration, percent, size } from "xpulse/trace/units";

// Work is green and blue; the causes of idleness are warm or grey.
const PART_COLOURS = {
  compute: "series-2", operators: "series-2", overlapped_communication: "series-5", exposed_communication: "series-4",
  communication: "series-4", copies: "series-0", idle_data: "series-1", data: "series-1", idle_gc: "series-3", gc: "series-3",
  idle_allocation: "series-6", idle_sync: "warning", idle_host: "series-7", python: "series-7", idle_queued: "idle", idle_unknown: "line",
};
const partsOf = (report) => Object.keys(PART_COLOURS).filter((part) => report.breakdown_ns[part] > 0);
const partName = (part) => t(`trace_page.part.${part}`);

export function summarySection(report, { signal, pickRange }) {
  const hasDevice = Boolean(report.summary.device_busy_ns);
  const { devices, memory, operators } = report;
  return [
    partsOf(report).length > 0 && el("div", { class: "columns lopsided" }, breakdown(report), steps(report, signal, pickRange)),
    el("div", { class: "columns" },
      operators.length > 0 && tablePanel("operators",
        [name(), figure("calls", "calls"), time("host", "host_self_ns"), ...(hasDevice ? [time("device", "device_self_ns")] : [])],
        operators, { note: t("trace_page.hint.operators"), count: report.counts.operators, sortBy: hasDevice ? 3 : 2, filters: true }),
      report.hotspots.length ? hotspots(report) : emptyPanel("hotspots", "no_hotspots")),
    devices.length + memory.length > 0 && el("div", { class: "columns" },
      devices.length > 0 && tablePanel("devices", [
        words("device", (row) => row.id), words("name", (row) => row.name), figure("memory", "memory_bytes", size),
        words("capability", (row) => row.capability), figure("multiprocessors", "multiprocessors"),
        share("busy", "busy", 1),
      ], devices.map((row) => ({ ...row, busy: row.busy_ns / row.recorded_ns }))),
      memory.length > 0 && tablePanel("memory", [
        words("pool", (row) => (row.device === null ? t("trace_page.column.host") : t("web.place.device", row))),
        ...[["allocated", "allocated"], ["held", "held"], ["peak", "peak_allocated"], ["reserved", "peak_reserved"]]
          .map(([label, field]) => figure(label, `${field}_bytes`, size)),
      ], memory)),
  ];
}

const hotspots = (report) => tablePanel("hotspots",
  [words("function", (row) => row.function), name("place", (row) => `${row.file}:${row.line}`), time("total"), time("self")],
  report.hotspots, { note: t("trace_page.hint.hotspots"), sortBy: 2 });

function breakdown(report) {
  const rows = partsOf(report).map((part) => ({ part, ns: report.breakdown_ns[part], fill: `var(--${PART_COLOURS[part]})` }));
  const whole = rows.reduce((sum, row) => sum + row.ns, 0);
  const columns = [
    { ...words("name", (row) => partName(row.part)), show: (row) => [swatch(row.fill), partName(row.part)] },
    time("duration", "ns"),
    figure("share", "ns", (ns) => percent(ns, whole)),
  ];
  const note = report.summary.step_count > 0 && t("trace_page.hint.whole_recording");
  return panel({ title: t("trace_page.title.breakdown"), note },
    el("div", { class: "split", "aria-hidden": "true" },
      rows.map((row) => el("i", { style: `flex:${row.ns / whole} 0 0;background:${row.fill}`, title: partName(row.part) }))),
    table(columns, rows, { sortBy: 1, descending: true }));
}

function steps(report, signal, pickRange) {
  const { steps: rows, counts } = report;
  if (!rows.length) return emptyPanel("steps", report.ranks.length ? "pick_rank" : "no_steps");
  const bars = () => ({
    traces: partsOf(report).map((part) => ({
      type: "bar",
      name: partName(part),
      x: rows.map((row) => `#${row.step}`),
      y: rows.map((row) => row.parts[part] / 1e6),
      text: rows.map((row) => duration(row.parts[part])),
      textposition: "none",
      hovertemplate: "%{text}",
      marker: { color: colour(PART_COLOURS[part]) },
    })),
    layout: {
      barmode: "stack", bargap: rows.length < 4 ? 0.65 : 0.25, hovermode: "x unified", showlegend: false,
      xaxis: { type: "category", nticks: 16, fixedrange: true }, yaxis: { ticksuffix: " ms", fixedrange: true },
    },
  });
  const cut = counts.steps > rows.length && t("trace_page.hint.steps_left_out", { shown: rows.length, count: counts.steps });
  const note = [t(`trace_page.hint.${report.step_source}`), cut, t("trace_page.hint.click_step")].filter(Boolean).join(" · ");
  const pickStep = ({ pointIndex }) => pickRange([rows[pointIndex].start_ns, rows[pointIndex].start_ns + rows[pointIndex].duration_ns]);
  return panel({ title: t("trace_page.title.steps"), note }, lazyChart(270, bars, signal, pickStep));
}
