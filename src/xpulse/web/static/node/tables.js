// The dashboard's figures and tables. Each function returns an element with `show(present)`.
import { badge, el, panel, prose, refill, stat } from "xpulse/dom";
import { quantity } from "xpulse/format";
import { UNKNOWN, has, pick, t } from "xpulse/i18n";
import { cardTitle, metricLabel, throttleText, throttleTone } from "xpulse/node/metrics";
import { page } from "xpulse/page";
import { address } from "xpulse/source";
import { meter, table } from "xpulse/table";

export const HEALTH_TONES = { ok: "ok", warning: "warning", alarm: "critical", critical: "critical", lost: "critical", unknown: "neutral" };
const STATE_TONES = { ok: "ok", absent: "neutral", partial: "warning", unsupported: "warning" };

const known = (rows, name) => rows.map((row) => row[name] ?? null).filter((value) => value !== null);
const total = (values) => (values.length ? values.reduce((sum, value) => sum + value) : null);
const outOf = (used, size, unit) => (size ? `${quantity(used, unit, 0)} / ${quantity(size, unit, 0)}` : quantity(used, unit, 0));
const showing = (element, show) => Object.assign(element, { show });

export function summary() {
  const element = el("div", { class: "stats" });
  return showing(element, ({ devices, limits, host }) => {
    const loads = known(devices, "utilization_pct");
    const temperatures = known(devices, "temperature_c");
    const hottest = temperatures.length ? Math.max(...temperatures) : null;
    const sum = (name, unit) => quantity(total(known(devices, name)), unit, 0);
    const noted = (key, name, unit) => known(devices, name).length > 0 && t(key, { total: sum(name, unit) });
    refill(element, devices.length > 0 && [
      stat(t("node.stat.busy"), `${loads.length ? loads.filter((load) => load >= limits.busy_pct).length : UNKNOWN} / ${devices.length}`,
        { note: t("node.stat.busy_note", { limit: limits.busy_pct }) }),
      stat(t("node.stat.utilisation"), quantity(loads.length ? total(loads) / loads.length : null, "%", 0)),
      stat(t("node.stat.hottest"), quantity(hottest, "°C", 0), {
        note: hottest !== null && t("node.card", devices.find((card) => card.temperature_c === hottest)),
        tone: hottest >= limits.hot_c ? "warning" : null,
      }),
      stat(t("node.stat.power"), sum("power_w", "W"), { note: noted("node.stat.rated", "power_limit_w", "W") }),
      stat(t("node.stat.memory"), sum("memory_used_mib", "MiB"), { note: noted("node.stat.of", "memory_total_mib", "MiB") }),
    ],
    stat(metricLabel("cpu_pct"), quantity(host.cpu_pct, "%", 0), { note: `${metricLabel("load1")} ${quantity(host.load1, "", 2)}` }),
    stat(metricLabel("host_memory_used_mib"), quantity(host.host_memory_used_mib, "MiB"),
      { note: t("node.stat.of", { total: quantity(host.host_memory_total_mib, "MiB") }) }));
  });
}

// `linkOf(card)` is where a card's name leads.
export function cardsTable(linkOf) {
  let present;
  const owners = (card) => [...new Set(card.processes.map(({ pid, name }) => (
    present.workers.find((worker) => worker.pid === pid)?.user ?? name ?? `PID ${pid}`)))].join(", ");
  const metric = (name, show) => ({
    title: metricLabel(name), numeric: true, value: (card) => card[name],
    show: (card) => (card[name] === null ? el("span", { title: card.missing[name] && t(`node.state.${card.missing[name]}`) }, UNKNOWN) : show(card[name], card)),
  });
  const degrees = (value) => (value >= present.limits.hot_c
    ? el("span", { class: "toned warning" }, `▲ ${quantity(value, "°C", 0)}`) : quantity(value, "°C", 0));
  const rows = table([
    { title: t("node.cards.card"), class: "tight", value: (card) => card.device, show: (card) => el("a", { href: linkOf(card) }, cardTitle(present, card)) },
    { title: t("node.cards.model"), class: "tight aside", value: (card) => card.name, show: (card) => el("span", { title: [card.bus_id, card.uid].filter(Boolean).join(" · ") }, card.name ?? UNKNOWN) },
    { title: t("node.cards.health"), class: "brief", value: (card) => card.health, show: (card) => el("span", { class: "row" },
      badge(HEALTH_TONES[card.health], t(`node.health.${card.health}`)),
      card.fault_codes.map(({ code, description }) => el("code", { title: description }, code)),
      card.throttle_reasons > 0 && el("span", { class: `muted toned ${throttleTone(present, card.throttle_reasons)}` }, throttleText(present, card.throttle_reasons))) },
    metric("temperature_c", degrees),
    metric("memory_temperature_c", degrees),
    metric("utilization_pct", (value) => meter(value / 100, quantity(value, "%", 0))),
    metric("memory_used_mib", (value, card) => el("span", { title: card.unified_memory && t("node.cards.shared_memory") },
      meter(value / (card.memory_total_mib || Infinity), outOf(value, card.memory_total_mib, "MiB")))),
    metric("power_w", (value, card) => outOf(value, card.power_limit_w, "W")),
    { title: t("node.cards.owner"), value: owners, show: (card) => owners(card)
      || el("span", { class: "muted" }, card.health === "lost" || card.health === "unknown" ? UNKNOWN : t("node.cards.free")) },
  ], [], { limit: 128 });
  const element = panel(t("node.cards.title"), rows);
  element.id = "cards";
  return showing(element, (next) => {
    present = next;
    rows.update(present.devices);
  });
}

function processRows({ node, devices, workers }) {
  const rows = new Map();
  for (const card of devices) {
    for (const { pid, name, memory_mib } of card.processes) {
      const worker = workers.find((one) => one.pid === pid);
      if (!rows.has(pid)) rows.set(pid, { node, pid, name, worker, ...worker?.metrics, cards: [], held: [] });
      rows.get(pid).cards.push(card.device);
      rows.get(pid).held.push({ memory_mib });
    }
  }
  return [...rows.values()].map((row) => ({ ...row, card_memory: total(known(row.held, "memory_mib")) }));
}

export function processesTable() {
  const amount = (title, name, unit) => ({ title, numeric: true, value: (row) => row[name], show: (row) => quantity(row[name], unit) });
  const command = (row) => (row.worker ? row.worker.command ?? row.worker.name ?? row.name : t("node.processes.hidden", { name: row.name }));
  const canProfile = page.site.links.some((link) => link.path === "profile");
  const rows = table([
    { title: "PID", value: (row) => row.pid },
    { title: t("node.processes.cards"), value: (row) => row.cards.join(", ") },
    { title: t("node.processes.user"), value: (row) => row.worker?.user },
    { title: t("node.processes.command"), class: "long", value: command, show: (row) => el("span", { class: "mono", title: command(row) }, command(row)) },
    amount(t("node.processes.card_memory"), "card_memory", "MiB"),
    amount(metricLabel("cpu_pct"), "worker_cpu_pct", "%"),
    amount(metricLabel("host_memory_used_mib"), "worker_memory_mib", "MiB"),
    amount(t("node.processes.read"), "worker_read_mib_s", "MiB/s"),
    amount(t("node.processes.write"), "worker_write_mib_s", "MiB/s"),
    canProfile && { title: "", numeric: true, show: ({ node, pid }) => el("a", { class: "button", href: address("profile", { node, pids: pid }) }, t("node.processes.profile")) },
  ].filter(Boolean), [], { empty: t("node.processes.none") });
  const element = panel(t("node.processes.title"), rows);
  element.id = "processes";
  return showing(element, (present) => rows.update(processRows(present)));
}

export function disksTable() {
  const share = (mount) => (mount.mount_total_mib ? mount.mount_used_mib / mount.mount_total_mib : null);
  const rows = table([
    { title: t("node.disks.path"), class: "long mono", value: (mount) => mount.path },
    { title: metricLabel("mount_used_mib"), numeric: true, value: share,
      show: (mount) => meter(share(mount), outOf(mount.mount_used_mib, mount.mount_total_mib, "MiB"), share(mount) >= 0.9 ? "warning" : "") },
  ], [], { limit: 8 });
  return showing(panel(t("node.disks.title"), rows), (present) => rows.update(present.mounts));
}

export function sourcesTable() {
  const cost = el("span");
  const rows = table([
    { title: t("node.sources.source"), class: "tight", show: ({ source }) => (has(`sources.name.${source}`) ? t(`sources.name.${source}`) : source) },
    { title: t("node.sources.state"), show: ({ state }) => badge(STATE_TONES[state] ?? "critical", t(`node.state.${state}`)) },
    { title: t("node.sources.detail"), show: ({ state, detail, remedy }) => el("span", { class: "muted" }, prose(`${pick(detail)} ${state === "absent" ? "" : pick(remedy)}`)) },
  ], []);
  const element = panel({ title: t("node.sources.title"), note: cost }, rows);
  element.id = "sources";
  return showing(element, ({ sources, host }) => {
    refill(cost, "agent_memory_mib" in host && t("node.sources.cost", { cpu: quantity(host.agent_cpu_pct, "%", 2), memory: quantity(host.agent_memory_mib, "MiB", 0) }));
    rows.update(sources);
  });
}
