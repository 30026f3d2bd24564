// A grid of time charts, drawn as one plotly figure under cells of our own, which carry the titles, cursor and zoom.
//
// A cell is {title, note?, tone?, link?, empty?, axes, lines, limits?, shades?, marks?}:
//   axes    [{min?, max, tick(value), colour?}]; the first is on the left
//   lines   [{label, colour, times, means, lows?, highs?, text(value), axis?, band?}]; a null is a gap
//   limits  [{value, label, tone, axis?}]     shades  [{from, to, label, tone}]
//   marks   [{time_ms, severity, label, link?}]
// A colour is the name of one in base.css.
import { chart, dropChart } from "xpulse/charts";
import { csv } from "xpulse/csv";
import { MARKS, download, el, refill } from "xpulse/dom";
import { pick, t } from "xpulse/i18n";
import { ticks } from "xpulse/time/clock";
import { plot, rangeOf } from "xpulse/time/plot";
import { pointer } from "xpulse/time/pointer";
import { timeText, zone } from "xpulse/time/view";

const [AXIS_PX, TICK_PX] = [58, 72];

// The element has `show(cells, {start, end, step})`, `isInView`, `plotWidth()` and `csvButton`. A click on a chart, or
// Enter, sends a `pick` event with {cell, time}. `onAppear` is called when it scrolls into view: only charts in view
// are worth redrawing.
export function timeFigure({ columns = 4, height = 130, onAppear } = {}) {
  const canvas = el("div", { class: "drawing", "aria-hidden": "true" });
  const grid = el("div", {
    class: `cells columns-${columns}`, style: `--plot-height:${height}px;--axis:${AXIS_PX}px`, tabindex: 0, role: "group", "aria-label": t("time.keys"),
  });
  const element = el("div", { class: "time-figure" }, canvas, grid);
  let [shown, alone] = [{ cells: [], start: 0, end: 1 }, null];
  const areas = () => [...grid.querySelectorAll(".area")];
  const hand = pointer(element, grid, areas, () => shown);

  function figure() {
    const { cells, start, end } = shown;
    const across = ticks(start, end, Math.max(2, element.plotWidth() / TICK_PX), zone());
    refill(grid, cells.map((cell) => cellElement(cell, shown, across, alone)));
    const frame = canvas.getBoundingClientRect();
    const boxes = areas().map((area) => area.getBoundingClientRect()).map(({ left, top, width, height }) => (
      { left: left - frame.left, top: top - frame.top, width, height }));
    const kept = cells.map((cell) => ({ ...cell, lines: cell.lines.filter((line) => !isMuted(cell, line, alone)) }));
    return plot(kept, boxes, { start, end, width: frame.width || 1, height: frame.height || 1 });
  }

  element.show = async (cells, { start, end, step }) => {
    if (hand.isDragging()) return;
    shown = { cells, start, end, step };
    if (cells.length) await chart(canvas, figure);
    else {
      refill(grid);
      dropChart(canvas);
    }
    hand.update();
  };
  grid.addEventListener("click", (event) => {
    const label = event.target.closest(".legend span")?.textContent;
    if (label === undefined) return;
    alone = alone === label ? null : label;
    chart(canvas, figure);
  });
  element.plotWidth = () => {
    const column = parseFloat(getComputedStyle(grid).gridTemplateColumns) - AXIS_PX;
    return Math.round(areas()[0]?.clientWidth || Math.max(0, column)) || 300;
  };
  element.csvButton = el("button", { type: "button", title: t("time.csv"), onclick: () => saveCsv(shown.cells) }, "CSV");
  element.isInView = true;
  new IntersectionObserver((entries) => {
    const wasInView = element.isInView;
    element.isInView = entries.at(-1).isIntersecting;
    if (element.isInView && !wasInView) onAppear?.();
  }, { rootMargin: "100px" }).observe(element);
  return element;
}

// A click on a legend's entry shows that line alone, in every cell that has it.
const isMuted = (cell, line, alone) => line.label !== alone && cell.lines.some((other) => other.label === alone);

const percent = (value, from, to) => `${((100 * (value - from)) / (to - from)).toFixed(2)}%`;

function axisElement(axis, index) {
  const { min = 0, max } = axis;
  const values = [0, 1, 2, 3, 4].map((quarter) => min + ((max - min) * quarter) / 4);
  return el("div", { class: index ? "ticks right" : "ticks left", style: index > 0 && `--nth:${index - 1};color:var(--${axis.colour ?? "muted"})`, "aria-hidden": "true" },
    values.map((value) => el("span", { style: `bottom:${percent(value, ...rangeOf(axis))}` }, axis.tick(value))));
}

function cellElement(cell, { start, end }, across, alone) {
  const { axes, lines, limits = [], marks = [] } = cell;
  const named = [...new Map(lines.map((line) => [line.label, line])).values()];
  const isEmpty = !lines.some((line) => line.times.some((time) => time >= start && time <= end));
  return el("figure", { class: `cell ${cell.tone ?? ""}` },
    el("figcaption", {},
      el(cell.link ? "a" : "h3", { href: cell.link }, cell.title),
      named.length > 1 && el("span", { class: "legend", tabindex: -1 }, named.map((line) => el("span", { class: isMuted(cell, line, alone) && "off" },
        el("i", { style: `background:var(--${line.colour})` }), line.label))),
      el("strong", {}, cell.note)),
    el("div", { class: "area", style: `margin-right:${(axes.length - 1) * (AXIS_PX + 6) + 14}px` },
      axes.map(axisElement),
      el("div", { class: "ticks under", "aria-hidden": "true" },
        across.values.map((time, at) => el("span", { style: `left:${percent(time, start, end)}` }, across.labels[at]))),
      el("div", { class: "cursor" }),
      limits.map((limit) => el("span", {
        class: `limit ${limit.tone} ${limit.axis ? "right" : ""}`, style: `bottom:${percent(limit.value, ...rangeOf(axes[limit.axis ?? 0]))}`,
      }, limit.label)),
      marks.map((mark) => el(mark.link ? "a" : "span", {
        class: `event ${mark.severity}`, href: mark.link, title: `${timeText(mark.time_ms)} ${pick(mark.label)}`,
        style: `left:${percent(mark.time_ms, start, end)}`, "aria-label": mark.link && pick(mark.label),
      }, MARKS[mark.severity])),
      isEmpty && el("span", { class: "nothing" }, cell.empty ?? t("time.empty"))));
}

function saveCsv(cells) {
  const rows = cells.flatMap((cell) => cell.lines.flatMap(({ label, times, means, lows, highs }) => times
    .map((time, at) => [new Date(time).toISOString(), cell.title, label, means[at], (lows ?? means)[at], (highs ?? means)[at]])
    .filter((row) => row[3] !== null)));
  download("xpulse.csv", csv([["time", "chart", "series", "mean", "min", "max"], ...rows]), "text/csv");
}
