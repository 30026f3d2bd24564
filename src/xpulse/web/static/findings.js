// The answer at the top of a page, and the findings under it. Findings come from web/wording.py.
import { MARKS, badge, el, prose } from "xpulse/dom";
import { pick, t } from "xpulse/i18n";

export const VERDICT_TONES = { healthy: "ok", sick: "critical", failed: "critical", unclear: "neutral" };

// `headline`, `detail` and `next` are plain text.
export function banner(tone, headline, { detail, next } = {}) {
  return el("section", { class: `banner ${tone}` },
    el("span", { class: "mark", "aria-hidden": "true" }, MARKS[tone]),
    el("div", {}, el("h1", {}, headline), detail && el("p", {}, prose(detail)), next && nextAction(next)));
}

// `extra` goes at the foot of the card.
export function findingCard(finding, ...extra) {
  const { place } = finding;
  return el("article", { class: `finding ${finding.severity}`, "data-finding": finding.id },
    el("header", {}, badge(finding.severity, t(`web.severity.${finding.severity}`)),
      el("h3", {}, pick(finding.title)), el("span", { class: "muted" }, placeText(place))),
    pick(finding.evidence) && el("p", {}, prose(pick(finding.evidence))),
    place.quote && el("pre", {}, place.quote),
    pick(finding.advice) && nextAction(pick(finding.advice)),
    extra);
}

export const findingList = (findings) => el("div", { class: "findings" }, findings.map((one) => findingCard(one)));

const nextAction = (text) => el("p", { class: "next" }, el("b", {}, t("web.next")), " ", prose(text));

export function placeText(place) {
  const given = (value) => value !== null && value !== undefined;
  const line = given(place.line) && (place.file ? `${place.file}:${place.line}` : t("web.place.line", place));
  return [
    place.node,
    given(place.device) && t("web.place.device", place),
    given(place.rank) && t("web.place.rank", place),
    given(place.step) && t("web.place.step", place),
    place.function,
    line || place.file,
  ].filter(Boolean).join(" · ");
}
