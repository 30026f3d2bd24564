// One request: why it was slow, its stages, and every span of its trace on the same axis.
import { badge, el, panel, stat } from "xpulse/dom";
import { banner } from "xpulse/findings";
import { quantity } from "xpulse/format";
import { pick, t } from "xpulse/i18n";
import { metricLabel } from "xpulse/node/metrics";
import { lasting, stageName, stagesIn, tokensText } from "xpulse/serving/stages";
import { get } from "xpulse/source";
import { zonedText } from "xpulse/time/view";

const PEAKS = [["requests_waiting", "", 0], ["requests_running", "", 0], ["kv_cache_pct", "%", 0], ["preemptions_per_s", "/s", 2]];

export async function renderRequest(root, id) {
  const { request, cause, segments, spans, spans_left_out: leftOut, typical, around } = await get("ui/request", { id });
  const start = Math.min(0, ...spans.map((span) => span.from));
  const whole = Math.max(request.whole_s, ...spans.map((span) => span.to)) - start || 1;
  const bar = (kind, from, to) => el("i", {
    class: `stage-${kind}`, style: `left:${(100 * (from - start)) / whole}%;width:${(100 * (to - from)) / whole}%`,
  });
  const cells = (name, bars, seconds) => [name, el("span", { class: "track" }, bars), el("b", {}, lasting(seconds))];
  const axis = () => el("div", { class: "fall" }, el("span"),
    el("span", { class: "ticks" }, [0, 1, 2, 3, 4].map((at) => el("span", {}, at ? lasting((whole * at) / 4) : "0"))));

  const stages = stagesIn(request.stages).map((stage) => el("div", { class: "fall", "data-stage": stage }, cells(
    el("span", {}, stageName(stage)), segments.filter(([name]) => name === stage).map((one) => bar(...one)), request.stages[stage])));
  const rows = spans.map((span) => el("details", {},
    el("summary", { class: "fall" }, cells(spanName(span), bar(span.kind, span.from, span.to), span.to - span.from)),
    el("pre", {}, Object.entries({ "service.name": span.service, ...span.attributes }).map((pair) => pair.join(" = ")).join("\n"))));
  const usual = (seconds) => ({ note: seconds && t("serving.page.usual", { value: lasting(seconds) }) });
  const about = [zonedText(request.start), request.source, request.model, request.request_id].filter(Boolean).join(" · ");

  root.append(
    el("div", { id: "answer" }, answerOf(request, cause)),
    el("div", { class: "stats" },
      stat(t("serving.page.e2e"), lasting(request.whole_s), usual(typical.e2e_s)),
      stat(t("serving.page.first_token"), lasting(request.first_token_s), usual(typical.first_token_s)),
      stat(t("serving.page.per_token"), lasting(request.per_token_s), usual(typical.per_token_s)),
      stat(t("serving.page.tokens"), tokensText(request))),
    Object.assign(panel({ title: t("serving.page.life"), note: about }, axis(), stages), { id: "life" }),
    Object.assign(panel({ title: t("serving.page.spans"), note: leftOut ? t("serving.page.left_out", { count: leftOut }) : request.trace_id }, axis(), rows), { id: "spans" }),
    ...(PEAKS.some(([name]) => around[name] !== null) ? [panel(t("serving.page.meanwhile"), el("div", { class: "stats" },
      PEAKS.map(([name, unit, decimals]) => stat(metricLabel(name), quantity(around[name], unit, decimals)))))] : []),
    el("a", { href: `serving?${new URLSearchParams({ source: request.source })}` }, t("serving.page.back")));
}

const spanName = (span) => el("span", { style: `padding-left:${12 * Math.min(span.depth, 8)}px`, title: span.name },
  span.is_error && [badge("critical", t("serving.page.failed")), " "], span.name, " ", el("small", {}, span.service));

function answerOf(request, cause) {
  if (request.failed) return banner("critical", t("serving.page.request_failed"), { detail: cause && pick(cause.evidence) });
  if (!cause) return banner("ok", t("serving.page.fine"));
  return banner(cause.severity, pick(cause.title), { detail: pick(cause.evidence), next: pick(cause.advice) });
}
