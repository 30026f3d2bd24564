// Words, links and figures that the pages of jobs and of the fleet share.
import { badge, el, prose, refill, stat } from "xpulse/dom";
import { number, quantity } from "xpulse/format";
import { pick, t } from "xpulse/i18n";
import { address } from "xpulse/source";
import { evidenceOf } from "xpulse/why/times";

const STATE_TONES = { running: "ok", silent: "warning", ended: "neutral", left: "neutral" };
const FIRST_VERDICTS = 5;

export const jobLink = (id) => address("jobs", { id });
export const nodeLink = (node, card) => address("node", { node, card });
export const jobName = (job) => job.name ?? job.launcher_id ?? job.launcherId ?? job.id;
export const jobLabel = (job) => (job.owner ? `${jobName(job)} (${job.owner})` : jobName(job));
export const launcherText = (job) => [t(`jobs.launcher.${job.launcher}`), job.launcher_id].filter(Boolean).join(" ");
export const stateBadge = (state) => (STATE_TONES[state] === "neutral" ? el("span", { class: "muted" }, t(`jobs.state.${state}`)) : badge(STATE_TONES[state], t(`jobs.state.${state}`)));
export const hoursText = (hours) => number(hours, hours < 1 ? 2 : hours < 100 ? 1 : 0);
export const energyText = (kwh) => (kwh >= 10_000 ? quantity(kwh / 1000, "MWh", 1) : quantity(kwh, "kWh", kwh < 1 ? 2 : kwh < 100 ? 1 : 0));
export const powerText = (watts) => (watts >= 1e6 ? quantity(watts / 1e6, "MW", 2) : watts >= 1000 ? quantity(watts / 1000, "kW", watts < 1e5 ? 1 : 0) : quantity(watts, "W", 0));

export function allocationStat(rates) {
  const basis = !rates.by_scheduler ? "in_use" : rates.by_scheduler === rates.held ? "scheduled" : "mixed";
  return stat(t("jobs.stat.allocation"), quantity(rates.allocation_pct, "%", 0), { note: t(`jobs.stat.${basis}`, rates) });
}

// Findings as one line each, which opens to the evidence and the advice. Each may have a `link` and a `subject`.
// The element has `show(findings, total)`.
export function verdictList() {
  let [isWhole, last] = [false, [[], 0]];
  const opened = new Set();
  const element = el("section", { class: "panel verdicts", id: "verdicts", hidden: true });
  const redraw = (change) => () => { change(); element.show(...last); };

  function line(finding) {
    const name = `${finding.id} ${finding.link}`;
    const isOpen = opened.has(name) !== (last[0].length === 1);
    return el("article", { class: finding.severity, "data-finding": finding.id },
      el("header", {}, badge(finding.severity, t(`web.severity.${finding.severity}`)),
        el(finding.link ? "a" : "b", { href: finding.link }, finding.subject && `${finding.subject}: `, pick(finding.title)),
        !isOpen && el("span", { class: "muted" }, prose(evidenceOf(finding))),
        el("button", { type: "button", "data-name": name, "aria-expanded": String(isOpen), onclick: redraw(() => opened.delete(name) || opened.add(name)) }, t(isOpen ? "jobs.less" : "jobs.what_to_do"))),
      isOpen && [el("p", {}, prose(evidenceOf(finding))), el("p", { class: "next" }, el("b", {}, t("web.next")), " ", prose(pick(finding.advice)))]);
  }

  element.show = (findings, total = findings.length) => {
    last = [findings, total];
    const shown = isWhole || total <= FIRST_VERDICTS + 1 ? findings : findings.slice(0, FIRST_VERDICTS);
    refill(element, shown.map(line), total > shown.length && el("button", {
      type: "button", class: "more", disabled: isWhole, onclick: redraw(() => { isWhole = true; }),
    }, t(isWhole ? "jobs.not_listed" : "web.show_more", { count: total - shown.length }))).hidden = !findings.length;
  };
  return element;
}
