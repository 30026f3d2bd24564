// A page's banner, with a link to the verdict at its end.
import { badge, el } from "xpulse/dom";
import { banner } from "xpulse/findings";
import { pick, t } from "xpulse/i18n";
import { address } from "xpulse/source";
import { evidenceOf } from "xpulse/why/times";

export const withWhy = (top, subject) => withLink(top, address("why", subject));

// One of ui/verdicts.
export const verdictBanner = (verdict) => (
  withLink(banner(verdict.severity, pick(verdict.title), { detail: evidenceOf(verdict), next: pick(verdict.advice) }), verdict.link));

export const causeLink = ({ severity, cause, link }) => el("a", { href: link }, badge(severity, pick(cause)));

function withLink(top, href) {
  top.append(el("a", { class: "button why", href }, t("why.page.ask")));
  return top;
}
