// The cards and nodes most likely to cause trouble next, each with its evidence, and the week's faults.
import { badge, el, panel, refill } from "xpulse/dom";
import { banner, findingCard, placeText } from "xpulse/findings";
import { pick, t } from "xpulse/i18n";
import { get, poll } from "xpulse/source";
import { table } from "xpulse/table";
import { timeText, withZone } from "xpulse/time/view";

const PAUSE_MS = 30_000;

export async function render(root) {
  const [answer, ranking] = [el("div", { id: "answer" }), el("div", { class: "findings", id: "risks" })];
  const faults = table([
    { title: withZone(t("risks.column.time")), class: "tight", value: (row) => row.time_ms, show: (row) => timeText(row.time_ms) },
    { title: t("risks.column.severity"), class: "tight", value: (row) => row.severity, show: (row) => badge(row.severity, t(`web.severity.${row.severity}`)) },
    { title: t("risks.column.place"), value: placeText },
    { title: t("risks.column.fault"), value: (row) => pick(row.title), show: (row) => el("a", { href: row.link }, pick(row.title)) },
    { title: t("risks.column.blame"), value: (row) => t(`risks.blame.${row.blame ?? "unknown"}`) },
    { title: t("risks.column.lines"), numeric: true, class: "aside", value: (row) => row.count },
  ], [], { limit: 20, wraps: true, empty: t("risks.no_faults") });

  const poller = poll(async () => {
    const found = await get("ui/risks");
    const [first] = found.risks;
    refill(answer, first
      ? banner(first.severity, t("risks.headline", { place: placeText(first.place), title: first.title }), { detail: t("risks.how", found) })
      : banner("ok", t("risks.none"), { detail: t("risks.looked_for", found) }));
    refill(ranking, byPlace(found.risks).map((risk) => findingCard(risk, el("a", { href: risk.link }, t("risks.evidence")))));
    faults.update(found.faults);
  }, PAUSE_MS);
  root.append(poller.element, answer, ranking, Object.assign(panel(t("risks.faults"), faults), { id: "faults" }));
  await poller.first;
}

// A card's signs stand together, at the rank of its gravest.
function byPlace(risks) {
  const places = [...new Set(risks.map((risk) => placeText(risk.place)))];
  return places.flatMap((place) => risks.filter((risk) => placeText(risk.place) === place));
}
