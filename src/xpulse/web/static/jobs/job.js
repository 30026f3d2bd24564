// One job across all its nodes.
import { el, refill, stat } from "xpulse/dom";
import { banner, findingList } from "xpulse/findings";
import { number, quantity, span } from "xpulse/format";
import { pick, t } from "xpulse/i18n";
import { historyPanel } from "xpulse/jobs/charts";
import { SECTIONS } from "xpulse/jobs/sections";
import { nodesPanel, workersPanel } from "xpulse/jobs/tables";
import { energyText, hoursText, jobName, launcherText } from "xpulse/jobs/words";
import { isBad } from "xpulse/runs/words";
import { get, poll } from "xpulse/source";
import { timeControls } from "xpulse/time/controls";
import { range, setServerTime, timeText } from "xpulse/time/view";
import { onParams, param, setParams } from "xpulse/url";
import { verdictBanner, withWhy } from "xpulse/why/button";

const USUAL_S = 3600;
const MS_PER_NODE = 15; // a very large job is refreshed less often

export async function renderJob(root, id) {
  const refreshNow = () => poller.now();
  const [answer, figures] = [el("div", { class: "stack", id: "answer" }), el("div", { class: "stats" })];
  const pages = el("select", { hidden: true, "aria-label": t("jobs.column.nodes"), onchange: () => setParams({ page: pages.value }) });
  const bar = el("div", { class: "page-bar" }, el("a", { href: "jobs" }, `‹ ${t("jobs.all")}`), pages);
  const [nodes, workers] = [nodesPanel(), workersPanel()];
  const charts = [historyPanel("cards", refreshNow), historyPanel("workers", refreshNow)];
  const sections = SECTIONS.map(({ make, ...rest }) => ({ ...rest, element: Object.assign(make(), { hidden: true }) }));
  const placed = (place) => sections.filter((one) => one.place === place).map((one) => one.element);
  const body = el("div", { class: "stack", hidden: true },
    placed("top"), figures, placed("middle"), nodes, charts[0], workers, charts[1], placed("bottom"));
  let last = null;

  async function refresh() {
    if (last?.search === location.search && performance.now() < last.until) return;
    const present = await get("ui/job", { job: id, page: param("page") });
    const { job } = present;
    const verdict = (await get("ui/verdicts")).verdicts.find((one) => one.job === job.id);
    setServerTime(present.now);
    if (!last) begin(job, bar);
    last = { search: location.search, until: performance.now() + (present.nodes.length > 100) * MS_PER_NODE * present.nodes.length };
    refill(answer, answerOf(present, verdict));
    refill(figures, statsOf(job));
    showPages(pages, present);
    body.hidden = false;
    for (const part of [nodes, workers]) part.show(present);
    for (const { name, element } of sections) {
      element.hidden = !present.sections[name];
      if (!element.hidden) await element.show(present.sections[name], present);
    }
    for (const chart of charts) await chart.show(present, range(USUAL_S));
  }

  const poller = poll(refresh, 3000);
  onParams(refreshNow);
  root.append(bar, poller.element, answer, body);
  await poller.first;
}

// Unless the address says otherwise, the charts show a finished job's whole life, and a young one's few minutes.
function begin(job, bar) {
  document.title = `${jobName(job)} · xpulse`;
  if (!param("start") && !param("last")) {
    const address = new URL(location.href);
    const age = (range().end - job.start) / 1000;
    const shown = job.end ? { start: job.start, end: Math.max(job.end, job.start + 10_000) } : { last: [300, 900].find((seconds) => age < seconds) ?? USUAL_S };
    for (const [name, value] of Object.entries(shown)) address.searchParams.set(name, value);
    history.replaceState(null, "", address);
  }
  bar.append(timeControls(USUAL_S));
}

function answerOf({ job, nodes, now, sections }, verdict) {
  const params = { ...job, name: jobName(job), nodes: job.nodes.length === 1 ? job.nodes[0] : t("jobs.node_count", { count: job.nodes.length }),
    cards: t(job.cards === 1 ? "jobs.one_card" : "jobs.card_count", { count: job.cards }), span: span(Math.max(0, (job.end ?? now) - job.start) / 1000) };
  const silent = nodes.filter((node) => node.state === "silent").map((node) => node.node);
  const sick = nodes.filter((node) => node.cards.some((card) => card.is_faulty)).map((node) => node.node);
  const [run] = sections.runs;
  const warning = job.advice.find((one) => one.severity === "warning");
  const [tone, headline] = (silent.length && ["critical", t("jobs.job.silent", { ...params, which: silent.slice(0, 4) })])
    || (run && isBad(run) && ["critical", `${params.name}: ${pick(run.headline)}`])
    || (sick.length && ["warning", t("jobs.job.sick", { ...params, which: sick.slice(0, 4) })])
    || (warning && ["warning", `${params.name}: ${pick(warning.title)}`])
    || (job.end ? ["info", t("jobs.job.ended", params)] : ["info", t("jobs.job.running", params)]);
  const facts = [job.owner, launcherText(job), t("jobs.job.started", { time: timeText(job.start) }), job.end && t("jobs.job.until", { time: timeText(job.end) }), `ID ${job.id}`];
  const top = verdict && !silent.length ? verdictBanner(verdict) : withWhy(banner(tone, headline), { job: job.id });
  top.children[1].append(el("p", { class: "muted" }, facts.filter(Boolean).join(" · ")), job.command ? el("p", { class: "mono muted" }, job.command) : "");
  return [top, job.advice.length > 0 && findingList(job.advice)];
}

function statsOf(job) {
  return [
    stat(t("jobs.column.cards"), number(job.cards), { note: job.world_size && t("jobs.stat.ranks", job) }),
    stat(t("jobs.column.load_now_pct"), quantity(job.load_now_pct, "%", 0)),
    stat(t("jobs.column.utilization_pct"), quantity(job.utilization_pct, "%", 0), { note: t("jobs.stat.whole_life") }),
    stat(t("jobs.column.card_hours"), hoursText(job.card_hours), { note: t("jobs.stat.measured") }),
    stat(t("jobs.column.idle_card_hours"), hoursText(job.idle_card_hours), { note: job.card_hours && t("jobs.stat.idle_share", { share: job.idle_card_hours / job.card_hours }) }),
    stat(t("jobs.column.energy_kwh"), energyText(job.energy_kwh), { note: t("jobs.stat.cards_only") }),
  ];
}

function showPages(select, { nodes, shown, nodes_per_page: size }) {
  const firsts = nodes.filter((_, at) => at % size === 0);
  refill(select, firsts.map(({ node }, at) => el("option", { value: at }, t("jobs.page", { first: node, last: nodes[Math.min(nodes.length, (at + 1) * size) - 1].node }))));
  select.hidden = firsts.length < 2;
  if (document.activeElement !== select) select.value = firsts.findIndex(({ node }) => node === shown[0]);
}
