// The alerts that have ended.
import { alertColumns } from "xpulse/alerts/words";
import { csv } from "xpulse/csv";
import { choice, download, el, panel } from "xpulse/dom";
import { pick, t } from "xpulse/i18n";
import { get } from "xpulse/source";
import { table } from "xpulse/table";
import { onParams, param, setParams } from "xpulse/url";

const DAYS = ["1", "7", "30", "90"];
const FRESH_MS = 15_000;

export function historyPanel() {
  let [alerts, asked, askedAt] = [[], null, 0];
  const days = () => (DAYS.includes(param("days")) ? param("days") : "7");
  const level = () => (param("only") === "serious" ? "serious" : "all");
  const rows = table(alertColumns(), [], { limit: 15, wraps: true, empty: t("alerts.page.history_none") });
  const matches = (one) => [pick(one.where), pick(one.title), one.job_name, one.rule].join(" ").toLowerCase().includes(search.value.trim().toLowerCase());
  const draw = () => rows.update(alerts.filter(matches));
  const search = el("input", { type: "search", placeholder: t("alerts.page.search"), "aria-label": t("alerts.page.search"), oninput: draw });
  const spans = choice(DAYS.map((count) => [count, t("alerts.page.days", { count })]), days(), (value) => setParams({ days: value }));
  const levels = choice([["all", t("alerts.page.all")], ["serious", t("alerts.page.serious")]], level(), (value) => setParams({ only: value }));
  const note = el("span");
  const save = () => download("alerts.csv", csv([
    ["start", "end", "severity", "rule", "node", "device", "job", "title"],
    ...alerts.filter(matches).map((one) => [
      new Date(one.start).toISOString(), new Date(one.end).toISOString(), one.severity, one.rule, one.node, one.device, one.job_name, pick(one.title)]),
  ]), "text/csv");
  onParams(() => window.dispatchEvent(new Event("refresh")));
  const tools = [search, levels, spans, el("button", { type: "button", onclick: save }, "CSV")];
  return Object.assign(panel({ title: t("alerts.page.history"), note, tools }, rows), {
    id: "history",
    async show({ incidents, now }) {
      const subject = JSON.stringify([days(), level(), incidents.map((one) => [one.id, one.count])]);
      if (subject === asked && now - askedAt < FRESH_MS) return;
      const reply = await get("ui/alerts/history", { days: days(), serious: level() === "serious" });
      [alerts, asked, askedAt] = [reply.alerts, subject, now];
      note.textContent = alerts.length < reply.limit ? "" : t("alerts.page.history_cut", { count: reply.limit });
      spans.show(days());
      levels.show(level());
      draw();
    },
  });
}
