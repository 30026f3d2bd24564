// One record's report, alone or against another's.
import { el, fill, notice, prose } from "xpulse/dom";
import { banner } from "xpulse/findings";
import { pick, t } from "xpulse/i18n";
import { linksDuring } from "xpulse/links/profile";
import { addCardLanes } from "xpulse/profile/cards";
import { downloadAddress, parametersText } from "xpulse/profile/records";
import { ServerError, address, get, send } from "xpulse/source";
import { timeText, zonedText } from "xpulse/time/view";
import { render as renderReport } from "xpulse/trace/report";
import { onParams, param } from "xpulse/url";

const PAUSE_MS = 1000;
const MARGIN_MS = 300_000;

export async function renderRecord(root) {
  const [id, against] = [param("id"), param("against")];
  const pathOf = (key) => `ui/profiles/${encodeURIComponent(key)}`;
  const back = () => el("a", { href: "profile" }, `← ${t("profile.records")}`);
  const [bar, body] = [el("div", { class: "row record-bar" }, back()), el("div", { class: "stack" })];
  root.append(bar, body);
  try {
    let record = await get(pathOf(id));
    for (; !["done", "failed"].includes(record.status); record = await get(pathOf(id))) {
      fill(body, banner("neutral", t(`profile.status.${record.status}`), { detail: t("profile.report.soon") }));
      await new Promise((resolve) => { setTimeout(resolve, PAUSE_MS); });
    }
    fill(bar, back(), heading(record, against && await get(pathOf(against))));
    if (record.error) {
      fill(body, banner("critical", t("profile.status.failed"), { detail: pick(record.error) }));
      return;
    }
    fill(body, el("p", { class: "empty" }, t(against ? "profile.report.comparing" : "profile.report.loading")));
    const data = await send("GET", address(`${pathOf(id)}/report`, { against })); // large traces outlast `get`
    if (record.node) await addCardLanes(record, data.reports);
    renderReport(body, data);
    if (record.node) await addLinks(body, record, data.reports);
  } catch (error) {
    if (!(error instanceof ServerError)) throw error;
    fill(body, notice("critical", prose(error.message)));
  }
}

// Beside the collectives. The report is drawn afresh for each process, so they are put back each time.
async function addLinks(body, record, reports) {
  if (!reports.some((report) => report.summary.communication_ns > 0)) return;
  const links = await linksDuring(record.node, record.time, record.time + Math.round(1000 * (record.wish?.duration_s ?? 0)));
  if (!links) return;
  const place = () => body.querySelector('[data-section="ranks"], [data-section="summary"]')?.append(links);
  onParams(place);
  place();
}

function heading(record, baseline) {
  const button = (href, label) => el("a", { class: "button", href }, t(label));
  const around = { node: record.node, start: record.time - MARGIN_MS, end: record.time + MARGIN_MS };
  return [
    el("h1", {}, record.title),
    el("span", { class: "muted" }, `${zonedText(record.time)} · ${parametersText(record)}`),
    baseline && el("span", { class: "muted" }, t("profile.report.against", { title: baseline.title, time: timeText(baseline.time) })),
    el("div", { class: "tools" },
      baseline && button(address("profile", { id: baseline.id, against: record.id }), "profile.report.swap"),
      record.node && button(address("node", around), "profile.report.charts"),
      record.status === "done" && button(downloadAddress(record.id, "html", baseline?.id), "profile.action.html"),
      record.bytes !== null && button(downloadAddress(record.id, "trace"), "profile.action.trace")),
  ];
}
