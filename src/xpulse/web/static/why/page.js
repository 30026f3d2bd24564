// The verdict on a job, a run, or a node over a time, from the server's history.
import { el } from "xpulse/dom";
import { t } from "xpulse/i18n";
import { address, get } from "xpulse/source";
import { timeText, zonedText } from "xpulse/time/view";
import { param } from "xpulse/url";
import { render as renderReport } from "xpulse/why/report";

const [AROUND_MS, REQUESTS_MS] = [600_000, 900_000];

export async function render(root) {
  const asked = Object.fromEntries(["job", "node", "run", "start", "end"].map((name) => [name, param(name)]));
  const [body, waiting] = [el("div"), el("p", { class: "muted" }, t("why.page.examining"))];
  root.append(waiting);
  const { report, job, start, end, runs } = await get("ui/why", asked).finally(() => waiting.remove());
  document.title = `${report.subject} · xpulse`;
  root.append(body);
  // The banner above every page has said that it is simulated. The report may change the zone, so it comes first.
  const requests = report.cause?.endsWith("-requests") && address("serving", { start: end - REQUESTS_MS, end });
  await renderReport(body, { ...report, simulated: false }, { linkOf: (clue) => requests || linkOf(clue, runs, end) });
  body.before(el("div", { class: "why-bar" },
    el("span", {}, el("strong", {}, job ? el("a", { href: `jobs?id=${job}` }, report.subject) : report.subject),
      el("span", { class: "muted" }, ` · ${timeText(start)} – ${zonedText(end)}`)),
    el("a", { class: "button", href: address("api/v1/bundle", asked) }, t("why.page.bundle"))));
}

function linkOf({ place, time_ms: time }, runs, end) {
  if (Object.hasOwn(runs, place.file ?? "")) return address("runs", { run: runs[place.file], line: place.line });
  if (!place.node || !time) return null;
  return address("node", { node: place.node, card: place.device, start: time - AROUND_MS, end: Math.min(end, time + AROUND_MS) });
}
