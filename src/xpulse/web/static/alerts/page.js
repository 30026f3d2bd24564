// Alerts: what needs attention, what happened, and whether anyone would be told.
import { deliveryPanels, rulesPanel } from "xpulse/alerts/delivery";
import { historyPanel } from "xpulse/alerts/history";
import { silencesPanel } from "xpulse/alerts/silences";
import { SEVERITIES, action, jobLink, severityBadge, titleOf, toneOf, whyLink } from "xpulse/alerts/words";
import { badge, el, notice, prose, refill, stat } from "xpulse/dom";
import { banner } from "xpulse/findings";
import { number, span } from "xpulse/format";
import { pick, t } from "xpulse/i18n";
import { get, poll, send } from "xpulse/source";
import { setServerTime, zonedText } from "xpulse/time/view";

const ROUTES = { emergency: "alerts.page.to_phone", critical: "alerts.page.to_chat", warning: "alerts.page.recorded" };

export async function render(root) {
  const failure = el("div", { role: "alert", hidden: true });
  const [answer, figures] = [el("div", { class: "stack", id: "answer" }), el("div", { class: "stats" })];
  const open = el("div", { class: "findings", id: "open" });
  const unfolded = new Set();

  async function act(method, path, body) {
    try {
      await send(method, `ui/alerts/${path}`, body);
      failure.hidden = true;
    } catch (error) {
      refill(failure, notice("critical", prose(error.message))).hidden = false;
      failure.scrollIntoView({ block: "nearest" });
    }
    await poller.now();
  }

  const [history, silences, [receivers, messages], rules] = [historyPanel(), silencesPanel(act), deliveryPanels(act), rulesPanel()];

  function incidentCard(one, now) {
    const { incident } = one;
    const toggled = ({ target }) => unfolded[target.open ? "add" : "delete"](incident);
    const isQuiet = one.acknowledged || one.silenced;
    return el("article", { class: `finding ${isQuiet ? "neutral" : toneOf(one.severity)}`, "data-incident": incident, "data-rule": one.rule },
      el("header", {},
        severityBadge(one.severity), el("h3", {}, el("a", { href: one.link }, titleOf(one))),
        el("span", { class: "muted" }, `${zonedText(one.start)} · ${t("alerts.page.for", { span: span(Math.max(0, now - one.start) / 1000) })}`,
          one.job && [" · ", jobLink(one)]),
        el("div", { class: "tools" },
          whyLink(one, "button primary"),
          el("a", { class: "button", href: one.link }, t("alerts.page.see")),
          one.silenced && badge("neutral", t("alerts.page.silenced")),
          one.acknowledged ? badge("ok", t("alerts.page.acknowledged"))
            : action(t("alerts.page.acknowledge"), incident, () => act("POST", `incidents/${incident}/acknowledge`)),
          !one.silenced && action(t("alerts.page.silence"), JSON.stringify(one.scope), () => silences.ask(one.scope)))),
      el("p", {}, prose(pick(one.evidence))),
      one.quote && el("pre", {}, one.quote),
      el("p", { class: "next" }, el("b", {}, t("web.next")), " ", prose(pick(one.advice))),
      one.count > 1 && el("details", { open: unfolded.has(incident), ontoggle: toggled },
        el("summary", { class: "muted" }, t("alerts.page.others", { count: one.count - 1 })),
        one.others.map((other) => el("p", { class: "row" }, severityBadge(other.severity), el("a", { href: other.link }, titleOf(other))))));
  }

  const poller = poll(async () => {
    const present = await get("ui/alerts");
    setServerTime(present.now);
    refill(answer, headline(present), warnings(present));
    refill(figures, stats(present));
    refill(open, present.incidents.map((one) => incidentCard(one, present.now))).hidden = !present.incidents.length;
    for (const part of [history, silences, receivers, messages, rules]) await part.show(present);
  });
  root.append(poller.element, failure, answer, figures, open, history, el("div", { class: "columns" }, receivers, silences), messages, rules);
  await poller.first;
}

function headline({ enabled, incidents, rules }) {
  if (!enabled) return banner("neutral", t("alerts.page.off"), { detail: t("alerts.page.off_detail") });
  const serious = incidents.filter((one) => one.severity !== "warning");
  const waiting = serious.filter((one) => !one.acknowledged && !one.silenced);
  if (waiting.length) {
    const count = waiting.length;
    return banner("critical", t(count > 1 ? "alerts.page.needs_many" : "alerts.page.needs_one", { count }), { detail: titleOf(waiting[0]) });
  }
  if (serious.length) return banner("warning", t("alerts.page.all_seen"));
  if (incidents.length) return banner("warning", t("alerts.page.only_warnings"), { detail: t("alerts.page.only_warnings_detail") });
  return banner("ok", t("alerts.page.calm"), { detail: t("alerts.page.calm_detail", { count: rules.filter((one) => one.enabled).length }) });
}

function warnings({ enabled, simulated, problems, unheard, heartbeat }) {
  const severities = unheard.map((one) => t(`alerts.severity.${one}`));
  return [
    problems.map((problem) => notice("critical", prose(pick(problem)))),
    heartbeat.evaluated && !heartbeat.alive && notice("critical", t("alerts.page.stuck")),
    enabled && !simulated && unheard.length > 0 && el("div", { id: "unheard" }, notice("warning", prose(t("alerts.page.unheard", { severities })))),
  ];
}

function stats({ counts, heartbeat, now }) {
  const age = heartbeat.evaluated && span(Math.max(0, now - heartbeat.evaluated) / 1000);
  return [
    SEVERITIES.map((one) => stat(t(`alerts.severity.${one}`), number(counts[one]), { note: t(ROUTES[one]), tone: counts[one] ? toneOf(one) : null })),
    stat(t("alerts.page.heartbeat"), t(heartbeat.alive ? "alerts.page.alive" : "alerts.page.stopped"),
      { note: age && t("alerts.page.evaluated", { age }), tone: heartbeat.alive ? "ok" : "critical" }),
  ];
}
