// All jobs, and what each owner has used and left idle.
import { csv } from "xpulse/csv";
import { choice, download, el, panel, refill, stat } from "xpulse/dom";
import { banner } from "xpulse/findings";
import { number, quantity, span } from "xpulse/format";
import { t } from "xpulse/i18n";
import { allocationStat, energyText, hoursText, jobLabel, jobLink, jobName, launcherText, stateBadge, verdictList } from "xpulse/jobs/words";
import { get, poll } from "xpulse/source";
import { meter, table } from "xpulse/table";
import { now, setServerTime, timeText } from "xpulse/time/view";
import { onParams, param, setParams } from "xpulse/url";
import { causeLink } from "xpulse/why/button";

const DAY_S = 86_400;
const DAYS = [1, 7, 30, 90];
const USAGE = ["card_hours", "idle_card_hours", "utilization_pct", "energy_kwh"];

const figure = (name, show) => ({ title: t(`jobs.column.${name}`), numeric: true, value: (row) => row[name], show: (row) => (row[name] === null ? null : show(row[name], row)) });
const load = (value) => meter(value / 100, quantity(value, "%", 0));
const saver = (name, fields, rows) => el("button", {
  type: "button", onclick: () => download(`xpulse-${name}.csv`, csv([fields, ...rows().map((row) => fields.map((field) => row[field]))]), "text/csv"),
}, "CSV");

export async function renderList(root) {
  let overview;
  const days = () => DAYS.find((count) => count * DAY_S === Number(param("last"))) ?? 1;
  const spans = choice(DAYS.map((count) => [count, count === 1 ? t("time.hours", { count: 24 }) : t("time.days", { count })]),
    days(), (count) => setParams({ last: count * DAY_S }), t("time.range"));
  const search = el("input", { type: "search", placeholder: t("jobs.search"), "aria-label": t("jobs.search"), value: param("search"), oninput: showJobs, onchange: () => setParams({ search: search.value || null }) });
  const [answer, advice, figures, cut] = [el("div", { id: "answer" }), verdictList(), el("div", { class: "stats" }), el("span")];
  const [jobs, owners] = [jobsTable(), ownersTable()];

  function showJobs() {
    const words = search.value.toLowerCase().split(/\s+/);
    const textOf = (job) => [job.id, job.name, job.owner, launcherText(job), ...job.nodes].join(" ").toLowerCase();
    jobs.update(overview.jobs.filter((job) => words.every((word) => textOf(job).includes(word))));
  }

  async function refresh() {
    const [reply, open] = await Promise.all([get("ui/jobs", { last: days() * DAY_S }), get("ui/verdicts")]);
    const verdicts = [...open.verdicts, ...open.alerted.filter(({ job }) => !open.verdicts.some((one) => one.job === job))];
    overview = { ...reply, jobs: reply.jobs.map((job) => ({ ...job, verdict: verdicts.find((one) => one.job === job.id) })) };
    setServerTime(overview.now);
    spans.show(days());
    const running = overview.jobs.filter((job) => job.state !== "ended").sort((a, b) => b.idle_card_hours - a.idle_card_hours);
    refill(answer, headline(running, overview.rates, verdicts.length));
    advice.show([...verdicts, ...running.flatMap((job) => job.advice.map((one) => ({ ...one, subject: jobLabel(job), link: jobLink(job.id) })))]);
    refill(figures, statsOf(overview));
    refill(cut, overview.is_cut && t("jobs.cut", { count: overview.jobs.length }));
    showJobs();
    owners.update(overview.owners);
    for (const part of [jobs, owners]) part.closest(".panel").hidden = !overview.jobs.length && !overview.owners.length;
  }

  const poller = poll(refresh, 5000);
  onParams(poller.now);
  const rows = () => overview.jobs.map((job) => ({ ...job, start: new Date(job.start).toISOString(), end: job.end && new Date(job.end).toISOString() }));
  root.append(poller.element, answer, advice, el("div", { class: "tools" }, spans), figures,
    Object.assign(panel({ title: t("jobs.title"), note: cut, tools: [search, saver("jobs", ["id", "name", "owner", "launcher", "launcher_id", "state", "start", "end", "cards", ...USAGE], rows)] }, jobs), { id: "jobs" }),
    Object.assign(panel({ title: t("jobs.owners.title"), note: t("jobs.owners.note"), tools: saver("owners", ["owner", "cards", ...USAGE], () => overview.owners) }, owners), { id: "owners" }));
  await poller.first;
}

function headline(running, rates, troubled) {
  const wasteful = running.filter((job) => job.advice.some((one) => one.severity !== "info")).length;
  const params = { count: running.length, wasteful, ...rates };
  const holding = running.length > 0 && t(running.length > 1 ? "jobs.headline.many" : "jobs.headline.one", params);
  if (troubled) return banner("critical", t(troubled > 1 ? "jobs.headline.troubled" : "jobs.headline.troubled_one", { troubled }), { detail: holding });
  if (!running.length) return banner("info", t("jobs.headline.none"), { detail: t("jobs.headline.none_detail") });
  return wasteful ? banner("warning", t(wasteful > 1 ? "jobs.headline.wasteful" : "jobs.headline.wasteful_one", params), { detail: holding }) : banner("ok", holding);
}

function statsOf({ rates, usage }) {
  const share = usage.card_hours && t("jobs.stat.idle_share", { share: usage.idle_card_hours / usage.card_hours });
  return [
    allocationStat(rates),
    stat(t("jobs.column.load_now_pct"), quantity(rates.utilization_pct, "%", 0), { note: t("jobs.stat.of_all_cards") }),
    stat(t("jobs.column.card_hours"), hoursText(usage.card_hours), { note: t("jobs.stat.in_range") }),
    stat(t("jobs.column.idle_card_hours"), hoursText(usage.idle_card_hours), { note: share }),
    stat(t("jobs.column.utilization_pct"), quantity(usage.utilization_pct, "%", 0), { note: t("jobs.stat.of_held_cards") }),
    stat(t("jobs.column.energy_kwh"), energyText(usage.energy_kwh), { note: t("jobs.stat.held_cards_only") }),
  ];
}

function jobsTable() {
  const seconds = (job) => Math.max(0, (job.end ?? now()) - job.start) / 1000;
  const nodes = (job) => (job.nodes.length === 1 ? job.nodes[0] : t("jobs.node_count", { count: job.nodes.length }));
  return table([
    { title: t("jobs.column.job"), value: jobName, show: (job) => el("a", { href: jobLink(job.id) }, jobName(job)) },
    { title: t("jobs.column.owner"), value: (job) => job.owner },
    { title: t("jobs.column.state"), value: (job) => (job.verdict ? "" : job.state), show: (job) => (job.verdict ? causeLink(job.verdict) : stateBadge(job.state)) },
    { title: t("jobs.column.launcher"), class: "tight", value: launcherText },
    { title: t("jobs.column.nodes"), class: "tight", value: (job) => job.nodes.length, show: (job) => el("span", { title: job.nodes.slice(0, 40).join(", ") }, nodes(job)) },
    figure("cards", (count) => number(count)),
    { title: t("jobs.column.duration"), numeric: true, value: seconds, show: (job) => el("span", { title: timeText(job.start) }, span(seconds(job))) },
    figure("load_now_pct", load),
    figure("utilization_pct", (value) => quantity(value, "%", 0)),
    figure("idle_card_hours", (hours, job) => el("span", { class: job.advice[0]?.severity === "warning" && "toned warning" }, hoursText(hours))),
    figure("energy_kwh", energyText),
  ], [], { limit: 25, empty: t("jobs.none") });
}

function ownersTable() {
  return table([
    { title: t("jobs.column.owner"), value: (row) => row.owner ?? t("jobs.owners.unknown") },
    { ...figure("cards", (count) => number(count)), title: t("jobs.owners.cards") },
    figure("card_hours", hoursText),
    figure("idle_card_hours", (hours, row) => meter(hours / row.card_hours, hoursText(hours), "warning")),
    figure("utilization_pct", load),
    figure("energy_kwh", energyText),
  ], [], { sortBy: 3, descending: true, limit: 20 });
}
