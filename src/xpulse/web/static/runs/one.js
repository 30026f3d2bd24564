// One run: its verdict, its curves by step or beside its cards, its log, and every check.
import { choice, el, notice, prose, refill } from "xpulse/dom";
import { span } from "xpulse/format";
import { pick, t } from "xpulse/i18n";
import { curves } from "xpulse/log/curves";
import { figures, sections, verdict } from "xpulse/log/report";
import { logLines } from "xpulse/runs/lines";
import { rankMap } from "xpulse/runs/ranks";
import { timeline } from "xpulse/runs/timeline";
import { isBad, placeOf, runLink, stateText, titleOf } from "xpulse/runs/words";
import { get } from "xpulse/source";
import { now, setServerTime, timeText, zonedText } from "xpulse/time/view";
import { param, setParams } from "xpulse/url";
import { verdictBanner, withWhy } from "xpulse/why/button";

export function oneRun(id) {
  const path = `ui/runs/${encodeURIComponent(id)}`;
  const [heading, head, checks] = [el("div", { class: "run-heading" }), el("div", { class: "stack", id: "answer" }), el("div", { class: "stack" })];
  const [byClock, ranks, log] = [timeline(path), rankMap(), logLines(path)];
  const byStepPlace = el("div");
  const axes = choice([["clock", t("runs.one.by_clock")], ["step", t("runs.one.by_step")]], null, (axis) => setParams({ axis }));
  const others = el("select", {
    id: "against", "aria-label": t("runs.one.compare"), onchange: () => setParams({ against: others.value || null, axis: "step" }),
  });
  const body = el("div", { class: "stack", hidden: true }, head, el("div", { class: "row" }, axes, others), byClock.element, byStepPlace, ranks, log.element, checks);
  const element = el("div", { class: "stack" }, el("div", { class: "row" }, runLink(null, t("runs.one.all")), heading), body);
  let [stamp, report, byStep, drawn, offered] = [null, null, null, null, null];

  async function refresh() {
    const [reply, { verdicts }] = await Promise.all([get(path, { against: param("against"), known: stamp }), get("ui/verdicts")]);
    const { run } = reply;
    setServerTime(reply.now);
    [stamp, report] = [reply.stamp, reply.report ?? report];
    offered ??= (await get("ui/runs")).runs.filter((other) => other.id !== id && other.loss !== null);
    const baseline = offered.find((other) => other.id === param("against"));
    if (report.baseline && baseline) report.baseline.name = titleOf(baseline);
    refill(others, el("option", { value: "" }, t("runs.one.compare")),
      offered.map((other) => el("option", { value: other.id }, `${titleOf(other)} · ${timeText(other.started).slice(5, 16)}`))).hidden = !offered.length;
    if (document.activeElement !== others) others.value = baseline?.id ?? "";
    refill(heading, headingOf(run));
    refill(head, answerOf(run, report, verdicts.find((one) => one.runs.includes(id))), noticesOf(run), report.figures.length > 0 && figures(report));
    refill(checks, sections(report));
    const axis = param("axis") ?? (isMostlyTimed(report) && !report.baseline ? "clock" : "step");
    axes.show(axis);
    [body.hidden, byClock.element.hidden, byStepPlace.hidden] = [false, axis === "step", axis !== "step"];
    await log.refresh(stamp);
    if (axis === "step" && !byStep) byStepPlace.append(byStep = curves(report));
    if (axis !== "step") await byClock.refresh(reply, report);
    else if (drawn !== report) await byStep.update(drawn = report);
    if (run.cards > 1) await ranks.refresh(id);
  }

  element.addEventListener("pickline", ({ detail }) => detail.line && log.open(detail.line));
  return { element, refresh, destroy: () => { byStep?.destroy(); byClock.destroy(); ranks.destroy(); } };
}

// A log can read well while its job's cards are in trouble, and it names no rank behind a timeout.
function answerOf(run, report, ofJob) {
  if (!ofJob || (isBad(run) && run.cause === ofJob.cause_id)) return withWhy(verdict(report), { run: run.id });
  return [verdictBanner(ofJob), isBad(run) ? verdict(report) : notice("neutral", t("runs.one.log_alone", { headline: pick(run.headline) }))];
}

function isMostlyTimed({ curves: { loss } }) {
  return !loss || (loss.times ?? []).filter(Boolean).length > loss.steps.length / 2;
}

const headingOf = (run) => [
  el("h2", {}, titleOf(run)),
  stateText(run),
  el("span", { class: "muted" }, [placeOf(run), run.framework, zonedText(run.started), run.exit_status !== null && t("runs.one.exit_status", run)].filter(Boolean).join(" · ")),
  el("code", { title: run.command }, run.file),
];

const noticesOf = (run) => [
  run.state === "silent" && notice("info", t("runs.one.silent", { span: span((now() - run.last_output) / 1000) })),
  run.skipped_bytes > 0 && notice("warning", prose(t("runs.one.skipped", { ...run, mib: run.skipped_bytes / 2 ** 20 }))),
];
