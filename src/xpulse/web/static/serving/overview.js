// How the engines serve: the answer, latencies, why requests were slow, and the slowest of them.
import { badge, el, panel, prose, refill, stat } from "xpulse/dom";
import { banner, findingCard } from "xpulse/findings";
import { quantity } from "xpulse/format";
import { pick, t } from "xpulse/i18n";
import { metricLabel } from "xpulse/node/metrics";
import { LATENCIES, engineCells, requestCells } from "xpulse/serving/charts";
import { connectLines } from "xpulse/serving/connect";
import { lasting, stageBar, stageLegend, tokensText } from "xpulse/serving/stages";
import { get, poll } from "xpulse/source";
import { table } from "xpulse/table";
import { timeControls } from "xpulse/time/controls";
import { timeFigure } from "xpulse/time/figure";
import { range, setServerTime, timeText } from "xpulse/time/view";
import { onParams, param, setParams } from "xpulse/url";

const USUAL_S = 900;
const word = (name, params) => t(`serving.page.${name}`, params);
const linkTo = (id, text) => el("a", { href: `serving?request=${id}` }, text);

export async function renderOverview(root) {
  const [answer, figures, causes] = [el("div", { id: "answer" }), el("div", { class: "stats" }), el("div")];
  const [legend, connect, ofSpans, ofMetrics] = [el("span"), el("div", { class: "stack" }), timeFigure({ columns: 2, height: 150 }), timeFigure()];
  const [slowest, failures, engines] = [requestTable(), requestTable(), engineTable()];
  const chosen = el("select", { "aria-label": word("engine"), onchange: () => setParams({ source: chosen.value || null }) });
  const box = (id, content, more) => [id, Object.assign(panel({ title: word(id), ...more }, content), { id })];
  const boxes = Object.fromEntries([
    box("requests", ofSpans, { tools: ofSpans.csvButton }), box("inside", ofMetrics, { tools: ofMetrics.csvButton }),
    box("causes", causes, { note: word("causes_note") }),
    box("slowest", slowest, { note: legend }), box("failures", failures), box("engines", engines),
    box("connect", connect, { note: word("connect_note") }),
  ]);
  const known = new Set();

  async function refresh() {
    const shown = range(USUAL_S);
    const present = await get("ui/serving", { start: Math.round(shown.start), end: Math.round(shown.end), source: param("source") });
    const { whole, sources } = present;
    setServerTime(present.now);
    for (const name of [param("source"), ...sources.map((one) => one.source)]) if (name) known.add(name);
    refill(chosen, el("option", { value: "" }, word("all")), [...known].sort().map((name) => el("option", { value: name }, name)));
    if (document.activeElement !== chosen) chosen.value = param("source") ?? "";
    const counts = {
      requests: whole.total, inside: present.engines.length, causes: present.causes.length,
      slowest: present.slowest.length, failures: present.failed.length, engines: sources.length,
    };
    for (const [id, count] of Object.entries(counts)) boxes[id].hidden = !count;
    refill(answer, answerOf(present));
    refill(figures, whole.total ? statsOf(whole) : []);
    const opened = new Set([...causes.querySelectorAll("[open]")].map((one) => one.dataset.cause));
    refill(causes, present.causes.map((one) => causeRow(one, opened.has(one.finding.id))));
    refill(legend, stageLegend(present.slowest));
    refill(connect, connectLines(present.connect));
    slowest.update(toScale(present.slowest));
    failures.update(toScale(present.failed));
    engines.update(sources);
    const step = present.history.step;
    await ofSpans.show(counts.requests ? requestCells(present) : [], { ...shown, step });
    await ofMetrics.show(counts.inside ? engineCells(present) : [], { ...shown, step });
  }

  const poller = poll(refresh, 5000);
  onParams(() => poller.now());
  root.append(el("div", { class: "page-bar" }, chosen, timeControls(USUAL_S)), poller.element, answer, figures, ...Object.values(boxes));
  await poller.first;
}

function answerOf({ finding, sources }) {
  if (!finding) {
    const state = sources.length ? "no_spans" : "no_engine";
    return banner("neutral", word(state), { detail: word(`${state}_detail`) });
  }
  const isWell = finding.id === "well";
  return banner(isWell ? "ok" : finding.severity, pick(finding.title), { detail: pick(finding.evidence), next: !isWell && pick(finding.advice) });
}

function causeRow({ name, finding, share, request }, isOpen) {
  const row = el("details", { class: `cause ${finding.severity}`, "data-cause": finding.id },
    el("summary", {}, el("span", {}, pick(name).replace(/^./, (first) => first.toUpperCase())),
      el("span", { class: "track" }, el("i", { style: `width:${100 * share}%` })),
      el("b", {}, quantity(100 * share, "%", share < 0.01 ? 1 : 0))),
    findingCard(finding, linkTo(request, word("example"))));
  return Object.assign(row, { open: isOpen });
}

function toScale(rows) {
  const longest = Math.max(...rows.map((row) => row.whole_s)) || 1;
  return rows.map((row) => ({ ...row, scale: row.whole_s / longest }));
}

const statsOf = (whole) => [
  stat(word("rate"), quantity(whole.per_s, "/s", 1), { note: word("in_all", whole) }),
  ...LATENCIES.map((name) => {
    const [median, high, top] = whole[name].map(lasting);
    return stat(`${word(name)} p95`, high, { note: word("percentiles", { median, top }) });
  }),
  stat(word("slow"), quantity(whole.slow, "", 0), { note: word("share", { share: whole.slow / whole.total }) }),
  stat(word("failed"), quantity(whole.failed, "", 0), {
    note: word("share", { share: whole.failed / whole.total }), tone: whole.failed ? "critical" : undefined,
  }),
];

const timeColumn = (name, value) => ({ title: word(name), numeric: true, value, show: (row) => lasting(value(row)) });

const requestTable = () => table([
  { title: word("started"), class: "tight", value: (row) => row.start, show: (row) => linkTo(row.id, timeText(row.start)) },
  { title: word("engine"), value: (row) => row.source },
  timeColumn("e2e", (row) => row.whole_s),
  timeColumn("first_token", (row) => row.first_token_s),
  { title: word("tokens"), numeric: true, value: (row) => row.prompt_tokens, show: tokensText },
  { title: word("stages"), show: (row) => stageBar(row.stages, row.scale) },
  { title: word("cause"), value: (row) => row.cause, show: (row) => (row.failed ? badge("critical", word("failed")) : row.why ? prose(pick(row.why)) : "") },
], [], { limit: 10 });

const engineTable = () => table([
  { title: word("engine"), value: (row) => row.source, show: (row) => el("a", { href: `serving?${new URLSearchParams({ source: row.source })}` }, row.source) },
  { title: word("model"), value: (row) => row.model ?? null },
  { title: word("cards"), value: (row) => row.cards?.join(", ") || null },
  { title: word("metrics"), value: (row) => row.state ?? null, show: (row) => t(`serving.state.${row.state ?? "no_agent"}`) },
  ...["total", "slow", "failed"].map((name) => ({ title: word(name), numeric: true, value: (row) => row[name] ?? null, show: (row) => quantity(row[name] ?? null, "", 0) })),
  ...[["requests_waiting", ""], ["kv_cache_pct", "%"]].map(([name, unit]) => (
    { title: metricLabel(name), numeric: true, value: (row) => row.now?.[name] ?? null, show: (row) => quantity(row.now?.[name] ?? null, unit, 0) })),
], [], { limit: 20 });
