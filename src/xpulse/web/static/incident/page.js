// One moment on one node: what happened, what moved first, and the charts of the 30 s before it.
import { badge, choice, el, notice, panel, prose, refill } from "xpulse/dom";
import { banner } from "xpulse/findings";
import { pick, t } from "xpulse/i18n";
import { hostCells, HOST_METRICS } from "xpulse/node/cells";
import { axisOf, cardTitle, lineOf, metricLabel, shadesOf } from "xpulse/node/metrics";
import { address, get, poll } from "xpulse/source";
import { timeFigure } from "xpulse/time/figure";
import { now, range, setServerTime, showRange, timeText, zonedText } from "xpulse/time/view";
import { onParams, param } from "xpulse/url";
import { withWhy } from "xpulse/why/button";

const [BEFORE_MS, AFTER_MS] = [30_000, 12_000];
const CARD_METRICS = ["temperature_c", "memory_temperature_c", "power_w", "utilization_pct", "clock_mhz", "memory_used_mib"];
const PAUSE_MS = 10_000;

export async function render(root) {
  const [answer, story, faults] = [el("div", { class: "stack", id: "answer" }), el("div", { class: "stack" }), el("div", { class: "findings" })];
  const [cards, host] = [timeFigure({ columns: 3, height: 150 }), timeFigure()];
  let incident;
  const spans = choice([["close", t("incident.close")], ["hour", t("incident.hour")]], null, (span) => showRange(...spansOf(incident)[span]), t("time.range"));
  const note = el("span");
  const faultPanel = panel(t("incident.faults"), faults);
  const body = el("div", { class: "stack", hidden: true },
    Object.assign(panel(t("incident.order"), story), { id: "order" }),
    Object.assign(panel({ title: t("incident.cards"), note, tools: [spans, cards.csvButton] }, cards), { id: "replay" }),
    panel({ title: t("node.charts.host"), tools: host.csvButton }, host), faultPanel);

  async function refresh() {
    incident = await get("ui/incident", Object.fromEntries(["alert", "fault", "node", "at"].map((name) => [name, param(name)])));
    const { node, time_ms: at, around_ms: around } = incident;
    // Where nothing moved at the last moment, the trouble crept in, and only the hour shows it.
    const usual = incident.steps.length ? "close" : "hour";
    const [start, end] = range().isLive ? spansOf(incident)[usual] : [range().start, range().end];
    const moved = incident.steps.filter((step) => step.metric && step.slots.length).map((step) => step.metric);
    const metrics = [...new Set([...moved, ...CARD_METRICS])];
    const [present, history] = await Promise.all([get("ui/node", { node }),
      get("ui/history", { node, metrics: [...metrics, ...HOST_METRICS, "throttle_reasons"].join(), start, end, points: 600 })]);
    setServerTime(present.now);
    if (!history.marks.some((mark) => mark.time_ms === at)) history.marks.push({ time_ms: at, severity: incident.severity, label: incident.title });
    // Red reads as blame, so a card that the alert does not name must have moved before the others.
    const firstMoved = incident.steps.find((step) => step.slots.length)?.slots;
    const slot = incident.slot ?? (firstMoved?.length === 1 ? firstMoved[0] : undefined);
    const card = present.devices.find((one) => one.slot === slot);
    body.hidden = false;
    spans.show(range().isLive ? usual : Object.keys(spansOf(incident)).find((span) => spansOf(incident)[span][0] === start));
    refill(answer, withWhy(banner(incident.severity, pick(incident.title), {
      detail: [node, incident.slot && cardsText([incident.slot]), zonedText(at), pick(incident.detail)].filter(Boolean).join(" · "),
      next: pick(incident.advice),
    }), { node, start: at - 3_600_000, end: at + 600_000 }));
    refill(story, storyOf(incident), el("p", {}, el("a", { href: address("node", { node, card: slot, start: at - around, end: at + around }) }, t("incident.open_node", { node }))));
    refill(note, card && t("incident.focus", { card: cardTitle(present, card) }));
    refill(faults, incident.faults.map(faultCard));
    faultPanel.hidden = !incident.faults.length;
    await cards.show(cardCells(present, history, metrics, card), history);
    await host.show(hostCells(present, history).map((cell) => ({ ...cell, note: cell.note === "MiB/s" ? cell.note : null })), history);
  }

  const poller = poll(refresh, PAUSE_MS);
  onParams(poller.now);
  root.append(poller.element, answer, body);
  await poller.first;
}

const spansOf = ({ time_ms: at, until_ms: until, around_ms: around, steps }) => ({
  close: [Math.min(at - BEFORE_MS, (steps[0]?.time_ms ?? at) - AFTER_MS), until + AFTER_MS],
  hour: [at - around, Math.min(at + around, Math.max(now(), until + AFTER_MS))],
});

const cardsText = (slots) => (slots.length ? t("incident.card_list", { cards: slots.map((slot) => slot.split(":")[1]) }) : t("node.charts.host"));

function storyOf({ steps, time_ms: at, has_samples: hasSamples }) {
  if (!steps.length) return notice("neutral", t(hasSamples ? "incident.nothing_moved" : "incident.no_samples"));
  const offset = ({ time_ms: time }) => Math.round((time - at) / 1000);
  const firsts = steps.filter((step) => step.time_ms === steps[0].time_ms);
  return el("ol", { class: "steps" }, steps.map((step) => el("li", { class: firsts.includes(step) ? "first" : null },
    el("time", { title: timeText(step.time_ms) }, t(offset(step) < 0 ? "incident.before" : offset(step) ? "incident.after" : "incident.then", { seconds: Math.abs(offset(step)) })),
    el("b", {}, cardsText(step.slots)), el("span", {}, pick(step.words)),
    firsts.includes(step) && badge("info", t(firsts.length > 1 ? "incident.first_together" : "incident.first")))));
}

// A chart for each metric, with the card at fault in colour over its neighbours.
function cardCells(present, history, metrics, card) {
  const seriesOf = (metric) => history.series.filter((series) => series.metric === metric);
  return metrics.filter((metric) => seriesOf(metric).length).map((metric) => {
    const isOwn = (series) => !card || series.entity === card.slot;
    const label = (series) => (isOwn(series) ? cardsText([series.entity]) : t("incident.others"));
    const line = (series, at) => lineOf(present, series, card ? (isOwn(series) ? "critical" : "series-7") : `series-${at % 8}`, { label: label(series), band: isOwn(series) });
    const hot = present.limits.hot_c;
    return {
      title: metricLabel(metric),
      note: present.metrics[metric].unit.endsWith("/s") ? present.metrics[metric].unit : null,
      axes: [axisOf(present, metric, seriesOf(metric))],
      lines: seriesOf(metric).toSorted((a, b) => isOwn(a) - isOwn(b)).map(line),
      limits: metric.includes("temperature") ? [{ value: hot, tone: "warning", label: `${hot} °C` }] : [],
      shades: card ? shadesOf(present, seriesOf("throttle_reasons").filter(isOwn), history.step) : [],
      marks: history.marks,
    };
  });
}

function faultCard(fault) {
  const facts = [timeText(fault.time_ms), fault.slot && cardsText([fault.slot]), pick(fault.blame), fault.count > 1 && t("incident.lines", fault)];
  return el("article", { class: `finding ${fault.severity}` },
    el("header", {}, badge(fault.severity, t(`web.severity.${fault.severity}`)), el("h3", {}, el("a", { href: fault.link }, pick(fault.title))),
      el("span", { class: "muted" }, facts.filter(Boolean).join(" · "))),
    el("pre", {}, fault.lines.join("\n")),
    el("p", { class: "next" }, el("b", {}, t("web.next")), " ", prose(pick(fault.advice))));
}
