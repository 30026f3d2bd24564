// The columns, tables and charts that the report's sections share.
import { chart, dropChart } from "xpulse/charts";
import { el, panel, prose } from "xpulse/dom";
import { number } from "xpulse/format";
import { t } from "xpulse/i18n";
import { meter, table } from "xpulse/table";
import { duration, percent } from "xpulse/trace/units";

const titleOf = (label) => t(`trace_page.column.${label}`);

export const figure = (label, field, show = number) => ({
  title: titleOf(label), numeric: true, value: (row) => row[field], show: (row) => show(row[field]),
});

export const time = (label, field = `${label}_ns`) => figure(label, field, duration);

export const words = (label, value) => ({ title: titleOf(label), class: "tight", value });

export const name = (label = "name", value = (row) => row.short ?? row.name) => ({
  title: titleOf(label), class: "long", value, show: (row) => el("span", { title: row.name }, value(row)),
});

export const share = (label, field, whole) => ({
  ...figure(label, field), show: (row) => meter(row[field] / whole, percent(row[field], whole)),
});

export const timingColumns = () => [figure("calls", "calls"), ...["total", "mean", "p50", "p99", "max"].map((label) => time(label))];

// `count` is how many rows there were before the page's data was cut down.
// A column that no row has is left out: each vendor's profiler records different facts.
export function tablePanel(title, columns, rows, { note, count = rows.length, filters = false, sortBy, ...options } = {}) {
  const known = columns.filter((column) => !rows.length || rows.some((row) => (column.value(row) ?? null) !== null));
  const sorted = known.indexOf(columns[sortBy]);
  const grid = table(known, rows, { limit: 8, descending: true, sortBy: sorted < 0 ? null : sorted, ...options });
  const label = t("trace_page.hint.filter");
  const filter = filters && el("input", {
    type: "search", placeholder: label, "aria-label": label,
    oninput: () => grid.update(rows.filter((row) => row.name.toLowerCase().includes(filter.value.trim().toLowerCase()))),
  });
  const cut = count > rows.length && t("trace_page.hint.rows_left_out", { shown: rows.length, count });
  const element = panel({ title: t(`trace_page.title.${title}`), note: [note, cut].filter(Boolean).join(" · "), tools: filter }, grid);
  element.dataset.table = title;
  return element;
}

export const emptyPanel = (title, hint) => panel(t(`trace_page.title.${title}`),
  el("p", { class: "empty" }, prose(t(`trace_page.hint.${hint}`))));

// A chart that is drawn when it first nears the screen. `element.draw()` draws it again.
export function lazyChart(height, figureOf, signal, onClick) {
  const element = el("div", { class: "chart", style: `height:${height}px` });
  element.draw = () => chart(element, figureOf);
  const watcher = new IntersectionObserver(async (entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    watcher.disconnect();
    await element.draw();
    if (onClick && !signal.aborted) element.on("plotly_click", ({ points }) => onClick(points[0]));
  }, { rootMargin: "600px" });
  watcher.observe(element);
  signal.addEventListener("abort", () => {
    watcher.disconnect();
    dropChart(element);
  });
  return element;
}
