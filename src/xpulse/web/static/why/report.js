// A verdict: the answer, the chain of evidence with its charts and lines, and what was set aside. Data: web/why_report.py.
import { badge, el, fill, notice, panel, prose, stat } from "xpulse/dom";
import { VERDICT_TONES, banner, findingList, placeText } from "xpulse/findings";
import { pick, t } from "xpulse/i18n";
import { offsetName } from "xpulse/time/clock";
import { timeText, zone } from "xpulse/time/view";
import { param } from "xpulse/url";
import { verdictCharts } from "xpulse/why/charts";

const LONGEST_HEADLINE = 170;

const toneOf = (data) => data.concern ?? VERDICT_TONES[data.verdict];

// Draws into any element. `linkOf(clue)` may give the address of a clue's live chart or line.
export async function render(root, data, { linkOf } = {}) {
  adoptZone(data);
  const charts = data.charts.length > 0 && verdictCharts(data);
  fill(root, el("div", { class: "stack why-report" },
    data.simulated && notice("info", t("why.simulated")),
    answer(data),
    data.cause && facts(data),
    data.chain.length > 0 && panel({ title: t("why.page.chain"), note: zoneNote(data) },
      el("ol", { class: `chain ${toneOf(data)}` }, data.chain.map((clue) => link(clue, charts, linkOf)))),
    charts && charts.element,
    setAside(data),
    data.findings.length > 0 && panel(t("why.page.others"), findingList(data.findings))));
  if (charts) await charts.draw();
}

function answer(data) {
  const isLong = data.cause && data.headline.en.length > LONGEST_HEADLINE;
  const element = banner(toneOf(data), pick(isLong ? data.title : data.headline), { detail: isLong && pick(data.headline), next: pick(data.next) });
  element.dataset.verdict = data.verdict;
  return element;
}

// The sentences and the quoted lines are in the job's zone, so the axes should be too.
function adoptZone({ offset_minutes: minutes, time_ms: time }) {
  const sign = minutes < 0 ? "-" : "+";
  const offset = `${sign}${[Math.floor(Math.abs(minutes) / 60), Math.abs(minutes) % 60].map((part) => String(part).padStart(2, "0")).join(":")}`;
  const name = minutes % 60 ? offset : minutes ? `Etc/GMT${minutes < 0 ? "+" : "-"}${Math.abs(minutes) / 60}` : "UTC";
  const at = time ?? Date.now();
  if (param("zone") || timeText(at) === new Date(at + minutes * 60_000).toISOString().slice(0, 19).replace("T", " ")) return;
  const address = new URL(location.href);
  address.searchParams.set("zone", name);
  history.replaceState(null, "", address);
}

const zoneNote = ({ time_ms: time }) => time && `${timeText(time).slice(0, 10)} ${offsetName(time, zone())}`;

function facts(data) {
  const { node, device } = data.place;
  const ranks = data.ranks.length > 0 && t("why.terminal.ranks", { ranks: data.ranks.slice(0, 16) });
  const [first, ...rest] = [data.place.function, placeText({ node, device }), ranks].filter(Boolean);
  const scope = data.nodes > 0 && t("why.page.scope", data);
  return el("div", { class: "stats" },
    stat(t("why.page.cause"), pick(data.title), { note: data.cause, tone: VERDICT_TONES[data.verdict] }),
    stat(t("why.page.blame"), first ?? t("why.page.no_node"), { note: rest.join(" · ") || scope }),
    data.time_ms && stat(t("why.page.began"), timeText(data.time_ms).slice(11), { note: zoneNote(data) }),
    stat(t("why.page.confidence"), pick(data.certainty)));
}

function link(clue, charts, linkOf) {
  const { node, device, rank, file, line, quote } = clue.place;
  const [owner, address] = [placeText({ node, device, rank }), linkOf?.(clue)];
  return el("li", {},
    el("time", {}, clue.time_ms ? timeText(clue.time_ms).slice(11) : ""),
    el("div", {},
      el("p", {}, owner && el("b", {}, owner), el("span", {}, prose(pick(clue.words))),
        clue.metric && el("button", { type: "button", onclick: () => charts.point(clue) }, t("why.page.show_chart")),
        address && el("a", { href: address }, t("why.page.open"))),
      (quote || file) && el("pre", {}, el("span", {}, placeText({ file, line })), quote)));
}

function setAside({ ruled_out: ruledOut, unseen }) {
  return el("div", { class: "columns" },
    ruledOut.length > 0 && panel(t("why.page.ruled_out"), el("div", { class: "row" }, ruledOut.map((topic) => badge("ok", pick(topic))))),
    unseen.length > 0 && panel(t("why.page.unseen"), el("ul", { class: "unseen" }, unseen.map((gap) => el("li", {}, prose(pick(gap)))))));
}
