// A job's history: one chart for each node, with a line for each of its cards or workers.
import { choice, panel } from "xpulse/dom";
import { t } from "xpulse/i18n";
import { nodeLink } from "xpulse/jobs/words";
import { axisOf, lineOf, metricLabel } from "xpulse/node/metrics";
import { get } from "xpulse/source";
import { timeFigure } from "xpulse/time/figure";
import { param, setParams } from "xpulse/url";

const VIEWS = {
  cards: { utilization_pct: null, temperature_c: null, power_w: null, memory_used_mib: null, clock_mhz: null },
  workers: {
    worker_cpu_pct: null, worker_memory_mib: null, worker_read_mib_s: null, worker_write_mib_s: null, network: "network_receive_mib_s,network_send_mib_s",
    worker_memory_limit_pct: null, worker_cpu_throttled_pct: null,
  },
};
const MOST_POINTS = 300;

// `kind` is "cards" or "workers". The element has `show(present, range)`; `present` is the answer of ui/job.
export function historyPanel(kind, onAppear) {
  const names = Object.keys(VIEWS[kind]);
  const figure = timeFigure({ columns: 2, onAppear });
  const labelOf = (name) => (name === "network" ? t("jobs.node_network") : metricLabel(name));
  const metrics = choice(names.map((name) => [name, labelOf(name)]), null, (name) => setParams({ [kind]: name }), t("node.charts.metric"));
  let drawn = null;
  return Object.assign(panel({ title: t(`jobs.charts.${kind}`), note: t("time.hint"), tools: [metrics, figure.csvButton] }, figure), {
    id: `${kind}-history`,
    async show(present, { start, end }) {
      const name = names.find((one) => one === param(kind)) ?? names[0];
      const query = { job: present.job.id, page: param("page"), metrics: VIEWS[kind][name] ?? name };
      const subject = JSON.stringify([query, location.search]);
      metrics.show(name);
      figure.classList.toggle("one-node", present.shown.length === 1);
      if (drawn && (!figure.isInView || (drawn.subject === subject && Math.abs(end - drawn.end) < drawn.step))) return;
      const history = await get("ui/job/history", { ...query, start, end, points: Math.min(MOST_POINTS, figure.plotWidth()) });
      drawn = { subject, end, step: history.nodes[0]?.step ?? 0 };
      const axis = axisOf(present, query.metrics.split(",")[0], history.nodes.flatMap((node) => node.series));
      await figure.show(present.shown.map((node) => cellOf(present, node, history.nodes.find((one) => one.node === node), axis)), { start, end, step: drawn.step });
    },
  });
}

function cellOf(present, node, history, axis) {
  function labelOf({ metric, entity }) {
    if (!entity) return metricLabel(metric);
    const worker = present.workers.find((one) => one.node === node && one.entity === entity);
    if (!worker) return t("web.place.device", { device: entity.replace(/^\w+:/, "") });
    return worker.rank === null ? `PID ${worker.pid}` : t("web.place.rank", worker);
  }
  const lines = (history?.series ?? []).map((series, at) => lineOf(present, series, `series-${at % 8}`, { label: labelOf(series), band: false }));
  return { title: node, link: nodeLink(node), axes: [axis], lines, marks: history?.marks ?? [] };
}
