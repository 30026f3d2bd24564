// What the settings say, and how it is going: receivers, their latest messages, and the rules.
import { action, severityBadge } from "xpulse/alerts/words";
import { badge, el, panel, prose } from "xpulse/dom";
import { quantity } from "xpulse/format";
import { pick, t } from "xpulse/i18n";
import { page } from "xpulse/page";
import { table } from "xpulse/table";
import { timeText, withZone, zonedText } from "xpulse/time/view";

const TONES = { sent: "ok", waiting: "warning", failed: "critical" };
const row = (...children) => el("span", { class: "row" }, children);
const muted = (text) => el("span", { class: "muted" }, text);

function stateOf({ error, sent, waiting }) {
  return row(
    error ? badge("critical", t("alerts.page.failing")) : muted(sent ? t("alerts.page.working", { time: zonedText(sent) }) : t("alerts.page.unused")),
    waiting > 0 && t("alerts.page.waiting", { count: waiting }),
    error && muted(pick(error)));
}

export function deliveryPanels(act) {
  const receivers = table([
    { title: t("alerts.page.receiver"), value: (one) => one.name, show: (one) => row(one.name, muted(one.kind)) },
    { title: t("alerts.page.takes"), show: (one) => row(one.severities.map((severity) => severityBadge(severity))) },
    { title: t("alerts.page.state"), show: stateOf },
    { title: "", class: "tight", show: ({ name }) => action(t("alerts.page.test"), name, () => act("POST", `receivers/${encodeURIComponent(name)}/test`)) },
  ], [], { empty: t(page.site.simulated ? "alerts.page.demo" : "alerts.page.receivers_none") });
  const messages = table([
    { title: withZone(t("alerts.page.time")), class: "tight", value: (one) => one.time, show: (one) => timeText(one.time) },
    { title: t("alerts.page.receiver"), value: (one) => one.receiver },
    { title: t("alerts.column.what"), value: (one) => one.title },
    {
      title: t("alerts.page.state"), value: (one) => one.state,
      show: (one) => row(badge(TONES[one.state], t(`alerts.page.message.${one.state}`)), one.error && muted(pick(one.error))),
    },
  ], [], { limit: 8 });
  return [
    Object.assign(panel(t("alerts.page.receivers"), receivers), { id: "receivers", show: (present) => receivers.update(present.receivers) }),
    Object.assign(panel(t("alerts.page.messages"), messages), {
      id: "messages",
      show(present) {
        this.hidden = !present.messages.length;
        messages.update(present.messages);
      },
    }),
  ];
}

export function rulesPanel() {
  const levels = (rule) => row(rule.severity && severityBadge(rule.severity),
    Object.entries(rule.levels).map(([severity, level]) => severityBadge(severity, t("alerts.page.level", { level: quantity(level, rule.unit) }))));
  const rules = table([
    { title: t("alerts.column.rule"), class: "tight", value: (rule) => rule.name },
    { title: t("alerts.page.fires"), show: (rule) => el("span", {}, prose(pick(rule.about))) },
    { title: t("alerts.column.severity"), show: (rule) => (rule.enabled ? levels(rule) : muted(t("alerts.page.rule_off"))) },
    { title: t("alerts.page.scope"), value: (rule) => rule.scope.join(", ") || t("alerts.page.all") },
  ], [], { rowClass: (rule) => (rule.enabled ? null : "off") });
  return Object.assign(panel({ title: t("alerts.page.rules"), note: t("alerts.page.rules_note") }, rules), {
    id: "rules", show: (present) => rules.update(present.rules),
  });
}
