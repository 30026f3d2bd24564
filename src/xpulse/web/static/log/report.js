// A training log's report: the verdict, what to do, the curves, then every check. Data: web/log_report.py.
import { badge, el, fill, panel, prose, refill, stat } from "xpulse/dom";
import { VERDICT_TONES, banner, placeText } from "xpulse/findings";
import { pick, t } from "xpulse/i18n";
import { curves } from "xpulse/log/curves";

const TONES = { critical: "critical", warning: "warning", note: "info", ok: "ok" };

// Draws into any element. The result's `update(data)` keeps the zoom and the selection; `between` goes under the curves.
export async function render(root, data, { between } = {}) {
  const [head, checks] = [el("div", { class: "stack" }), el("div", { class: "stack" })];
  const charts = curves(data);
  const show = (next) => {
    refill(head, verdict(next), next.figures.length > 0 && figures(next));
    refill(checks, sections(next));
  };
  fill(root, el("div", { class: "stack log-report" }, head, charts, between, checks));
  show(data);
  await charts.drawn;
  return { update: (next) => { show(next); return charts.update(next); }, destroy: charts.destroy };
}

export function verdict(data) {
  const { lead } = data;
  const tone = lead?.status === "warning" ? "warning" : VERDICT_TONES[data.verdict];
  const element = banner(tone, pick(data.headline), { detail: lead && pick(lead.evidence), next: !lead?.fixes.length && pick(data.next) });
  element.dataset.verdict = data.verdict;
  element.lastChild.append(...[
    lead && lead.status !== "note" && quote(lead, data),
    lead?.fixes.length && el("div", { class: "next" }, el("b", {}, t("web.next")), fixes(lead)),
  ].filter(Boolean));
  return element;
}

export const figures = (data) => el("div", { class: "stats" }, data.figures.map(({ label, value, note }) => (
  stat(pick(label), pick(value), { note: pick(note) }))));

export function sections(data) {
  return [...new Set(data.checks.map((check) => check.section))].map((name) => panel(t(`log.section.${name}`),
    data.checks.filter((check) => check.section === name).map((check) => row(check, data))));
}

function row(check, data) {
  const advice = pick(check.advice);
  return el("article", { class: `check ${TONES[check.status]}`, "data-finding": check.id },
    el("header", {}, badge(TONES[check.status], t(`log.status.${check.status}`)), el("h3", {}, pick(check.title))),
    el("div", {},
      el("p", {}, prose(pick(check.evidence))),
      check.fixes.length ? fixes(check) : advice && el("p", { class: check.severity === "info" ? "muted" : null }, prose(advice)),
      quote(check, data)));
}

const fixes = (check) => el("ol", { class: "fixes" }, check.fixes.map((fix) => el("li", {}, prose(pick(fix)))));

function quote({ place }, { files }) {
  // With one file, its name on every line says nothing.
  const file = place.line && files.length < 2 ? null : place.file?.split(/[\\/]/).at(-1);
  return place.quote && el("pre", { class: "quoted" }, el("span", {}, placeText({ ...place, file })), place.quote);
}
