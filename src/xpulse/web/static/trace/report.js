// The report on one trace or several, from `page_data`.
import { el, fill, panel, prose, stat } from "xpulse/dom";
import { banner, findingCard, placeText } from "xpulse/findings";
import { number } from "xpulse/format";
import { pick, t } from "xpulse/i18n";
import { flameGraph } from "xpulse/trace/flame";
import { kernelSection } from "xpulse/trace/kernels";
import { figure, name, tablePanel, time } from "xpulse/trace/parts";
import { rankSection } from "xpulse/trace/ranks";
import { summarySection } from "xpulse/trace/summary";
import { timeline } from "xpulse/trace/timeline";
import { duration, percent, signed, size } from "xpulse/trace/units";
import { param, setParams } from "xpulse/url";

// The graph in which a finding shows best. The others are about the device's time.
const GRAPH_OF = {
  "memory-leak": "held", "slow-dataloader": "cpu", "python-hotspot": "cpu", "busiest-line": "cpu", "gc-pauses": "cpu",
  "host-bound": "cpu", "blocking-sync": "cpu", "allocator-churn": "cpu", straggler: "cpu",
};

// The address keeps `process`, `graph` and `range`. Returns {destroy()}.
export function render(root, { reports }) {
  const life = new AbortController();
  let shown = null;
  function follow() {
    const report = reports[param("process")] ?? reports[0];
    if (report !== shown?.report) {
      shown?.destroy();
      shown = reportView(report, processPicker(reports, report));
      fill(root, shown.element);
    }
    shown.follow();
  }
  window.addEventListener("popstate", follow, { signal: life.signal });
  follow();
  return { destroy() { life.abort(); shown.destroy(); } };
}

function processPicker(reports, shown) {
  const label = (report) => (report.ranks.length ? t("trace_page.hint.all_ranks") : report.label);
  const onchange = (event) => setParams({ process: event.target.value, range: null });
  return reports.length > 1 && el("label", { class: "tools" }, el("span", { class: "muted" }, t("trace_page.hint.process")),
    el("select", { onchange }, reports.map((report, index) => el("option", { value: index, selected: report === shown }, label(report)))));
}

function reportView(report, picker) {
  const life = new AbortController();
  const { signal } = life;
  const setRange = (range) => setParams({ range: range && range.join("-") });
  const flame = flameGraph(report.graphs, {
    name: report.label,
    mode: param("graph"),
    listsEveryMode: !report.sampled,
    onMode: (graph) => setParams({ graph }),
    onClearRange: () => setRange(null),
  });
  const lanes = report.timeline && timeline(report.timeline, report.steps, {
    name: report.label,
    signal,
    onRange: setRange,
    onNode: (node) => flame.pickNode("device", node),
    framesTo: (node) => flame.framesTo("device", node),
  });
  const links = {
    signal,
    pickRange(range) {
      setRange(range);
      (lanes ?? flame).scrollIntoView();
    },
    findFrame(text, mode) {
      setParams({ graph: report.graphs[mode] ? mode : null, range: null });
      flame.search(text);
      flame.scrollIntoView();
    },
  };
  const sections = Object.entries({
    advice: adviceSection(report, links),
    comparison: report.against && comparisonSection(report.against),
    ranks: report.ranks.length > 0 && rankSection(report, links),
    summary: summarySection(report, links),
    kernels: !report.sampled && kernelSection(report, links),
    tracing: [lanes, flame],
  }).filter(([, parts]) => parts).map(([id, parts]) => el("section", { class: "stack", "data-section": id },
    el("h2", { class: "heading" }, t(`trace_page.section.${id}`)), parts));
  const jumps = sections.map((section) => el("button", { type: "button", onclick: () => section.scrollIntoView() }, section.firstChild.textContent));
  return {
    report,
    element: el("div", { class: "stack trace-report" }, el("nav", { class: "row" }, jumps, picker), verdict(report), headline(report), sections),
    follow() {
      const ends = /^(\d+)-(\d+)$/.exec(param("range"))?.slice(1).map(Number);
      const range = lanes && ends?.[0] < ends?.[1] ? ends : null;
      flame.setMode(report.graphs[param("graph")] ? param("graph") : Object.keys(report.graphs)[0]);
      flame.setRange(range);
      lanes?.setRange(range);
    },
    destroy() {
      life.abort();
      flame.destroy();
    },
  };
}

function verdict(report) {
  const [first] = report.findings;
  if (first && first.severity !== "info") return banner(first.severity, pick(first.title), { detail: placeText(first.place) });
  return banner(report.sampled || report.all_clear.neutral ? "neutral" : "ok", pick(report.all_clear.title), { detail: pick(report.all_clear.detail) });
}

function headline(report) {
  const { summary, breakdown_ns: parts } = report;
  const before = report.against?.summary;
  const one = (label, value, note) => stat(t(`trace_page.stat.${label}`), value, { note });
  const hint = (key, params) => t(`trace_page.hint.${key}`, params);
  const peak = Math.max(0, ...report.memory.map((use) => use.peak_allocated_bytes));
  const recorded = report.ranks.length ? Math.max(...report.ranks.map((row) => row.duration_ns)) : summary.duration_ns;
  const kernelTime = summary.kernel_time_ns;
  return el("div", { class: "stats" },
    one("duration", duration(recorded), summary.event_count > 0 && hint("event_count", { count: summary.event_count })),
    summary.step_count > 0 && one("step", duration(summary.median_step_ns),
      before?.median_step_ns ? hint("was", { value: duration(before.median_step_ns) }) : hint("step_count", { count: summary.step_count })),
    summary.device_busy_ns > 0 && one("busy", percent(summary.device_busy_ns, summary.duration_ns),
      before ? hint("was", { value: percent(before.device_busy_ns, before.duration_ns) }) : report.devices[0]?.name),
    parts.operators > 0 && one("in_operators", percent(parts.operators, summary.duration_ns)),
    kernelTime > 0 && [
      one("kernel_time", duration(kernelTime), hint("kernel_count", { count: summary.kernel_count })),
      one(report.has_tensor_cores ? "tensor_core" : "matrix_unit", percent(summary.tensor_core_ns, kernelTime),
        hint("unknown_share", { share: percent(summary.tensor_core_unknown_ns, kernelTime) })),
    ],
    summary.communication_ns > 0 && one("communication", duration(summary.communication_ns),
      hint("exposed_share", { share: percent(summary.exposed_communication_ns, summary.communication_ns) })),
    peak > 0 && one("peak_memory", size(peak)));
}

function adviceSection(report, { findFrame }) {
  const card = (finding) => {
    const { place } = finding;
    const otherRanks = finding.ranks?.filter((rank) => rank !== place.rank) ?? [];
    const frame = place.function && (report.sampled ? `): ${place.function}` : `${place.file}(${place.line}): ${place.function}`);
    const foot = [
      finding.saving_ns > 0 && el("b", { class: "saving" }, t("trace_page.hint.could_save", { time: duration(finding.saving_ns) })),
      otherRanks.length > 0 && el("span", { class: "muted" }, t("trace_page.hint.of_ranks", { ranks: otherRanks.slice(0, 16) })),
      frame && el("button", { type: "button", onclick: () => findFrame(frame, GRAPH_OF[finding.id] ?? "device") }, t("trace_page.hint.show_in_graph")),
    ];
    return findingCard(finding, foot.some(Boolean) && el("div", { class: "row" }, foot));
  };
  return [
    report.findings.length ? el("div", { class: "findings" }, report.findings.map(card)) : el("p", { class: "muted" }, t("trace_page.hint.no_advice")),
    report.notes.length > 0 && panel(t("trace_page.title.notes"),
      el("ul", { class: "notes" }, report.notes.map((note) => el("li", {}, prose(pick(note)))))),
  ];
}

function comparisonSection(against) {
  const note = t(`trace_page.hint.${against.per_step ? "per_step" : "per_trace"}`, { baseline: against.label });
  const columns = [
    name(),
    { ...figure("calls", "calls_after"), show: (row) => `${number(row.calls_before, 1)} → ${number(row.calls_after, 1)}` },
    time("before"),
    time("after"),
    figure("change", "change_ns", (ns) => el("span", { class: `toned ${ns > 0 ? "critical" : "info"}` }, signed(ns, duration))),
  ];
  const kinds = against.summary.kernel_count || against.kernels.length ? ["kernels", "operators"] : ["operators"];
  return el("div", { class: "columns wide" },
    kinds.map((kind) => tablePanel(`changed_${kind}`, columns, against[kind], { note, empty: t("trace_page.hint.no_changes") })));
}
