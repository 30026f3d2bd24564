// Every run, under the one that most needs attention.
import { el, notice, panel, prose, refill } from "xpulse/dom";
import { banner } from "xpulse/findings";
import { number, span } from "xpulse/format";
import { pick, t } from "xpulse/i18n";
import { isBad, placeOf, runLink, shortNumber, stateText, titleOf, toneOf, verdictBadge } from "xpulse/runs/words";
import { get } from "xpulse/source";
import { meter, table } from "xpulse/table";
import { now, setServerTime } from "xpulse/time/view";
import { causeLink, verdictBanner } from "xpulse/why/button";

const DAY_MS = 86_400_000;
const SVG = "http://www.w3.org/2000/svg";

export function runList(paste) {
  let runs = [];
  const answer = el("div", { class: "stack", id: "answer" });
  const search = el("input", { type: "search", placeholder: t("runs.list.search"), "aria-label": t("runs.list.search"), oninput: show });
  const [others, othersText] = [el("input", { type: "checkbox", onchange: show }), el("span")];
  const rows = table(columns(), [], { wraps: true });
  const listing = panel({ title: t("runs.title"), tools: [el("label", { class: "row muted" }, others, othersText), search] }, rows);
  listing.id = "runs";

  function show() {
    const words = search.value.toLowerCase().split(/\s+/);
    const matches = (run) => words.every((word) => [run.name, run.file, run.node, run.command, run.cause, pick(run.headline)].join(" ").toLowerCase().includes(word));
    const hidden = runs.filter((run) => !isListed(run)).length;
    others.parentNode.hidden = !hidden || hidden === runs.length;
    othersText.textContent = t("runs.list.other_logs", { count: hidden });
    rows.update(runs.filter((run) => (others.checked || hidden === runs.length || isListed(run)) && matches(run)));
    listing.hidden = !runs.length;
  }

  async function refresh() {
    const [reply, { verdicts }] = await Promise.all([get("ui/runs"), get("ui/verdicts")]);
    setServerTime(reply.now);
    runs = reply.runs.map((run) => ({ ...run, ofJob: isBad(run) ? null : verdicts.find((one) => one.runs.includes(run.id)) }));
    paste.limit = reply.paste_limit;
    refill(answer, answerOf(runs.filter(isListed)),
      reply.unreadable.map((one) => notice("warning", `${one.node}: `, prose(t("runs.unreadable", one)))));
    show();
  }

  return { element: el("div", { class: "stack" }, answer, listing, paste.element), refresh };
}

const isListed = (run) => run.is_training || run.verdict === "failed";

function answerOf(runs) {
  if (!runs.length) return banner("neutral", t("runs.list.none"), { detail: t("runs.list.none_detail"), next: t("runs.list.none_next") });
  const relaunched = (run) => runs.some((other) => other.file === run.file && other.node === run.node && other.started >= run.started && other.launch > run.launch);
  const [worst, ...rest] = runs.filter((run) => isBad(run) && now() - run.last_output < DAY_MS && !relaunched(run));
  const hindered = runs.filter((run) => run.ofJob);
  const others = rest.length + hindered.length;
  if (!worst && hindered.length) return verdictBanner(hindered[0].ofJob);
  if (!worst) {
    const running = runs.filter((run) => run.state === "running").length;
    return banner("ok", t("runs.list.calm"), { detail: t("runs.list.calm_detail", { running, count: runs.length }) });
  }
  const element = banner("critical", pick(worst.headline), { next: pick(worst.next) });
  element.lastChild.append(el("p", {}, runLink(worst, t("runs.list.open", { name: titleOf(worst), place: placeOf(worst) })), " ",
    others > 0 && el("span", { class: "muted" }, t("runs.list.others", { count: others }))));
  return element;
}

const columns = () => [
  { title: t("runs.list.run"), value: titleOf, show: (run) => runLink(run, titleOf(run)), class: "run-name" },
  {
    title: t("runs.list.verdict"), class: "long", value: (run) => run.ofJob?.severity ?? toneOf(run),
    show: (run) => (run.ofJob ? causeLink(run.ofJob) : el("span", { title: pick(run.headline) }, verdictBadge(run), " ", toneOf(run) !== "ok" && reasonOf(run))),
  },
  { title: t("runs.list.state"), value: (run) => run.state, show: stateText, class: "tight" },
  { title: t("runs.list.where"), value: placeOf, class: "tight" },
  { title: t("runs.list.progress"), value: (run) => run.step, show: progressOf, numeric: true, class: "progress" },
  {
    title: t("runs.list.loss"), numeric: true, class: "aside", value: (run) => (typeof run.loss === "number" ? run.loss : null),
    show: (run) => (run.loss === null ? null : el("span", { class: `trend ${toneOf(run)}` }, shortNumber(run.loss), sparkline(run.trend))),
  },
  {
    title: t("runs.list.last_output"), numeric: true, value: (run) => run.last_output,
    show: (run) => t("runs.list.ago", { span: span(Math.max(0, now() - run.last_output) / 1000) }),
  },
];

// The badge has said the headline's first word already.
const reasonOf = (run) => pick(run.headline).replace(/^[^:：]*[:：]\s*/, "");

function progressOf({ step, total_steps: total }) {
  if (step === null) return null;
  return total ? meter(step / total, `${number(step)} / ${number(total)}`) : number(step);
}

function sparkline(values) {
  const known = values.filter((value) => typeof value === "number");
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const points = values.flatMap((value, at) => (typeof value === "number"
    ? [`${((90 * at) / Math.max(1, values.length - 1)).toFixed(1)},${(21 - (20 * (value - low)) / (high - low || 1)).toFixed(1)}`] : []));
  const [svg, line] = ["svg", "polyline"].map((tag) => document.createElementNS(SVG, tag));
  svg.setAttribute("viewBox", "0 0 90 22");
  svg.setAttribute("aria-hidden", "true");
  line.setAttribute("points", points.join(" "));
  svg.append(line);
  return svg;
}
