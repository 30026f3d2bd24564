// What a captured process's cards did meanwhile, as lanes for the trace's timeline.
import { t } from "xpulse/i18n";
import { metricLabel, metricText } from "xpulse/node/metrics";
import { get } from "xpulse/source";

const LANES = { utilization_pct: "series-0", power_w: "series-1", temperature_c: "series-4", clock_mhz: "series-5" };
const SLICES = 200;
const REACH_MS = 15_000; // a capture is often shorter than the pause between two readings

// Gives each report's timeline `cards`: [{label, values, show(value), ink}]. A trace that does not say when it was
// recorded, or a time with no readings, gets none.
export async function addCardLanes({ node, pids }, reports) {
  const timed = reports.filter((report) => report.timeline && report.start_ms > 0);
  if (!timed.length) return;
  const start = Math.floor(Math.min(...timed.map((report) => report.start_ms))) - REACH_MS;
  const end = Math.ceil(Math.max(...timed.map((report) => report.start_ms + report.timeline.length_ns / 1e6))) + REACH_MS;
  const [present, { series }] = await Promise.all([get("ui/node", { node }),
    get("ui/history", { node, metrics: Object.keys(LANES).join(), start: Math.max(0, start), end, points: 600 })]);
  for (const report of timed) {
    const wanted = report.pid ? [report.pid] : pids;
    const held = present.devices.filter((card) => card.processes.some(({ pid }) => wanted.includes(pid)));
    // Once the process has ended, its cards are no longer known.
    const cards = held.length ? held : present.devices;
    const subject = cards.length === 1 ? t("node.card", cards[0]) : t("profile.report.mean_of_cards", { count: cards.length });
    const times = Array.from({ length: SLICES }, (_, at) => report.start_ms + ((at + 0.5) * report.timeline.length_ns) / 1e6 / SLICES);
    report.timeline.cards = Object.entries(LANES).flatMap(([metric, ink]) => {
      const own = series.filter((one) => one.metric === metric && cards.some((card) => card.slot === one.entity));
      const values = times.map((time) => mean(own.map((one) => nearest(one, time)).filter((value) => value !== null)));
      const show = (value) => `${metricText(present, metric, value)} · ${subject}`;
      return values.some((value) => value !== null) ? [{ label: metricLabel(metric), values, show, ink, isLabelled: true }] : [];
    });
  }
}

const mean = (values) => (values.length ? values.reduce((sum, value) => sum + value) / values.length : null);

function nearest({ times, means }, time) {
  const at = times.reduce((best, one, index) => (Math.abs(one - time) < Math.abs(times[best] - time) ? index : best), 0);
  return Math.abs(times[at] - time) <= REACH_MS ? means[at] : null;
}
