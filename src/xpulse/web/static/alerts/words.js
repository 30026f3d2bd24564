// What every view of alerts shares. An alert is a row of server/features/alerts/views.py.
import { badge, el } from "xpulse/dom";
import { span } from "xpulse/format";
import { pick, t } from "xpulse/i18n";
import { page } from "xpulse/page";
import { address } from "xpulse/source";
import { timeText, withZone } from "xpulse/time/view";

export const SEVERITIES = ["emergency", "critical", "warning"];
export const toneOf = (severity) => (severity === "warning" ? "warning" : "critical");
export const titleOf = (alert) => (pick(alert.title).includes(pick(alert.where)) ? pick(alert.title) : t("alerts.open.title", alert));
export const whyLink = (alert, look) => alert.why && el("a", { class: look, href: alert.why }, t("why.page.ask"));

export function severityBadge(severity, ...more) {
  const made = badge(toneOf(severity), [t(`alerts.severity.${severity}`), ...more].join(" "));
  made.classList.toggle("emergency", severity === "emergency");
  return made;
}

export const jobLink = (alert) => alert.job && el("a", { href: address("jobs", { id: alert.job }) }, alert.job_name ?? alert.job);

// `key` names what it acts on, because a redrawn page keeps the listeners of a button that looks the same.
export function action(label, key, onclick) {
  const mayAct = page.site.is_operator;
  return el("button", { type: "button", "data-key": key, disabled: !mayAct, title: !mayAct && t("alerts.page.need_login"), onclick }, label);
}

export const alertColumns = () => [
  { title: withZone(t("alerts.column.since")), class: "tight", value: (one) => one.start, show: (one) => timeText(one.start) },
  { title: t("alerts.column.severity"), class: "tight", value: (one) => -SEVERITIES.indexOf(one.severity), show: (one) => severityBadge(one.severity) },
  { title: t("alerts.column.where"), value: (one) => pick(one.where) },
  { title: t("alerts.column.what"), value: (one) => pick(one.title), show: (one) => el("a", { href: one.link, title: pick(one.evidence) }, pick(one.title)) },
  { title: t("alerts.column.job"), value: (one) => one.job_name, show: jobLink },
  { title: t("alerts.column.rule"), class: "tight", value: (one) => one.rule },
  {
    title: t("alerts.column.lasted"), numeric: true, value: (one) => one.end && one.end - one.start,
    show: (one) => (one.end ? span((one.end - one.start) / 1000) : t("alerts.page.open")),
  },
  { title: "", class: "tight", show: (one) => whyLink(one) || "" },
];
