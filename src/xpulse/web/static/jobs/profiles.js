// The profiles taken of a job's workers.
import { badge, el, panel, refill } from "xpulse/dom";
import { pick, t } from "xpulse/i18n";
import { address } from "xpulse/source";
import { table } from "xpulse/table";
import { timeText, withZone } from "xpulse/time/view";

function outcome({ status, error, finding }) {
  if (finding) return el("span", { class: "row" }, badge(finding.severity, t(`web.severity.${finding.severity}`)), pick(finding.title));
  return el("span", { class: "muted" }, pick(error) || t(status === "done" ? "jobs.profiles.nothing" : "jobs.profiles.waiting"));
}

export function profilesSection() {
  const tools = el("span", { class: "row" });
  const rows = table([
    { title: withZone(t("jobs.profiles.time")), class: "tight", value: (row) => row.time, show: (row) => el("a", { href: row.link }, timeText(row.time)) },
    { title: t("jobs.workers"), value: (row) => row.title },
    { title: t("jobs.profiles.found"), show: outcome },
  ], [], { limit: 5, empty: t("jobs.profiles.none") });
  return Object.assign(panel({ title: t("jobs.profiles.title"), tools }, rows), {
    id: "profiles",
    show(profiles, { workers }) {
      const running = workers.filter((one) => one.until_ms === null);
      const node = running[0]?.node;
      const pids = running.filter((one) => one.node === node).map((one) => one.pid).join();
      refill(tools, node && el("a", { class: "button", href: address("profile", { node, pids }) }, t("jobs.profiles.take", { node })));
      rows.update(profiles);
    },
  });
}
