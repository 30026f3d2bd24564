// One node: the answer, the cards now, their history, then the host, its links, mounts and processes.
import { el, notice, prose, refill } from "xpulse/dom";
import { banner } from "xpulse/findings";
import { pick, t } from "xpulse/i18n";
import { verdictList } from "xpulse/jobs/words";
import { linksPanel, storagePanel } from "xpulse/links/node";
import { cardGrid, cardOverlay, hostGrid } from "xpulse/node/charts";
import { cardsTable, disksTable, processesTable, sourcesTable, summary } from "xpulse/node/tables";
import { get, poll, send } from "xpulse/source";
import { timeControls } from "xpulse/time/controls";
import { range, setServerTime } from "xpulse/time/view";
import { onParams, param, setParams } from "xpulse/url";
import { verdictBanner, withWhy } from "xpulse/why/button";

const MOST_POINTS = 700;
// A figure is redrawn when its range has moved by this share of a bucket, so a month's chart costs little.
const LEAST_SHIFT = 1 / 30;

export async function render(root) {
  const refreshNow = () => poller.now();
  const linkOf = (card) => `#card=${card.slot}`;
  const nodes = el("select", { id: "node", hidden: true, "aria-label": t("node.node"), onchange: () => setParams({ node: nodes.value, card: null }) });
  const answer = el("div", { class: "stack", id: "answer" });
  const verdicts = verdictList();
  const retire = el("button", { id: "retire", hidden: true, onclick: askToRetire }, t("node.retire.action"));
  const refusal = el("span", { class: "muted", role: "alert" });
  const [figures, cards, processes, disks, sources] = [summary(), cardsTable(linkOf), processesTable(), disksTable(), sourcesTable()];
  const [grid, overlay, host] = [cardGrid(refreshNow, linkOf), cardOverlay(refreshNow), hostGrid(refreshNow)];
  const [links, storage] = [linksPanel(refreshNow), storagePanel(refreshNow)];
  const body = el("div", { class: "stack", hidden: true },
    figures, cards, grid, overlay, host, links, storage, processes, el("div", { class: "columns" }, disks, sources));

  async function refresh() {
    const present = await get("ui/node", { node: param("node") });
    setServerTime(present.now);
    refill(nodes, present.nodes.map((name) => el("option", { value: name }, name))).hidden = present.nodes.length < 2;
    if (nodes.value !== present.node) nodes.value = present.node;
    const open = present.node === null ? [] : (await get("ui/verdicts", { node: present.node })).verdicts;
    // Healthy cards are not the answer while the job on them is sick.
    const lead = open[0]?.severity === "critical" && !["warning", "critical"].includes(present.headline.tone) && open.shift();
    refill(answer, answerOf(present, lead));
    verdicts.show(open);
    retire.hidden = !present.may_retire;
    body.hidden = present.node === null;
    if (body.hidden) return;
    for (const part of [cards, grid, overlay, processes]) part.hidden = !present.devices.length;
    for (const part of [figures, cards, processes, disks, sources]) part.show(present);
    [links.hidden, storage.hidden] = [!present.links.length, !present.volumes.length];
    for (const part of [links, storage]) if (!part.hidden) part.showPresent(present);
    const shown = range();
    for (const chart of [grid, overlay, host, links, storage]) if (!chart.hidden) await redraw(chart, present, shown);
  }

  async function askToRetire() {
    if (!confirm(t("node.retire.confirm", { node: nodes.value }))) return;
    refusal.textContent = "";
    await send("POST", `ui/node/retire?${new URLSearchParams({ node: nodes.value })}`).catch((error) => (refusal.textContent = error.message));
    refreshNow();
  }

  root.addEventListener("click", (event) => {
    const link = event.target.closest('a[href^="#card="]');
    if (!link) return;
    event.preventDefault();
    setParams({ card: link.getAttribute("href").slice("#card=".length) });
    overlay.scrollIntoView({ block: "center" });
  });
  const poller = poll(refresh);
  onParams(refreshNow);
  root.append(el("div", { class: "page-bar" }, nodes, retire, refusal, timeControls()), poller.element, answer, verdicts, body);
  await poller.first;
}

// Each figure waits for its own reply, which lets the browser breathe between them.
async function redraw(chart, present, { start, end }) {
  const query = { node: present.node, ...chart.query(present) };
  const subject = JSON.stringify([query, end - start, location.search]);
  const { drawn } = chart;
  const isCurrent = drawn?.subject === subject && present.now - drawn.at < LEAST_SHIFT * drawn.step;
  if (drawn && (isCurrent || !chart.figure.isInView)) return;
  const history = await get("ui/history", { ...query, start, end, points: Math.min(MOST_POINTS, chart.figure.plotWidth()) });
  chart.drawn = { subject, at: present.now, step: history.step > 30_000 ? history.step : 0 };
  await chart.show(present, history);
}

function answerOf(present, lead) {
  const { headline, node } = present;
  if (!headline) return [problemsOf(present), banner("neutral", t("node.no_nodes.title"), { detail: t("node.no_nodes.detail") })];
  const { start, end, isLive } = range();
  const own = () => banner(headline.tone, pick(headline.title), { detail: pick(headline.detail), next: pick(headline.next) });
  return [
    problemsOf(present),
    lead ? [verdictBanner(lead), notice(headline.tone, pick(headline.title))]
      : present.devices.length ? withWhy(own(), isLive ? { node } : { node, start, end }) : own(),
    present.warnings.map((warning) => notice("warning", prose(pick(warning)))),
  ];
}

const problemsOf = ({ problems }) => problems.map((problem) => notice("critical", prose(pick(problem))));
