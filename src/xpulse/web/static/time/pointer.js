// The cursor that spans all charts, its tooltip, and zoom, by pointer or by keys. They are moved by CSS, and redraw nothing.
import { el, fill } from "xpulse/dom";
import { t } from "xpulse/i18n";
import { cursor, moveCursor, now, showLive, showRange, timeText } from "xpulse/time/view";

const LEAST_DRAG_PX = 6;
const KEY_STEPS = 50;

// `areas()` are the plot areas, in the order of `shown().cells`. `grid` holds them, and takes the focus.
export function pointer(figure, grid, areas, shown) {
  const tip = el("div", { class: "tip", role: "status", hidden: true });
  const selection = el("div", { class: "selection", hidden: true });
  let [hover, drag] = [null, null];
  figure.append(tip, selection);

  function timeAt(area, x) {
    const { left, width } = area.getBoundingClientRect();
    const { start, end } = shown();
    return start + (end - start) * Math.min(1, Math.max(0, (x - left) / width));
  }

  function update() {
    tip.hidden = !hover?.area.isConnected || Boolean(drag);
    if (!hover) return place();
    moveCursor(timeAt(hover.area, hover.x));
    if (tip.hidden) return;
    fill(tip, tipRows(shown().cells[areas().indexOf(hover.area)], cursor.time, shown()), hover.byKey && el("div", { class: "muted keys" }, t("time.keys")));
    const isNearEdge = hover.x + tip.offsetWidth + 30 > innerWidth;
    tip.style.left = `${Math.max(0, isNearEdge ? hover.x - tip.offsetWidth - 14 : hover.x + 14)}px`;
    tip.style.top = `${Math.min(hover.y + 14, innerHeight - tip.offsetHeight - 4)}px`;
  }

  function place() {
    const { start, end } = shown();
    const share = ((cursor.time ?? NaN) - start) / (end - start);
    figure.classList.toggle("has-cursor", share >= 0 && share <= 1);
    if (share >= 0 && share <= 1) figure.style.setProperty("--cursor", `${100 * share}%`);
  }

  function showSelection(x) {
    const [box, frame] = [drag.area.getBoundingClientRect(), figure.getBoundingClientRect()];
    const [from, to] = [drag.x, Math.min(box.right, Math.max(box.left, x))].sort((a, b) => a - b);
    selection.style.cssText = `left:${from - frame.left}px;width:${to - from}px;top:${box.top - frame.top}px;height:${box.height}px`;
    selection.hidden = false;
  }

  function leave() {
    [hover, drag, selection.hidden, tip.hidden] = [null, null, true, true];
    moveCursor(null);
  }

  function pickAt({ area, x }) {
    figure.dispatchEvent(new CustomEvent("pick", { detail: { cell: shown().cells[areas().indexOf(area)], time: timeAt(area, x) } }));
  }

  // Keys move a pointer of their own, which starts at the first chart's latest moment.
  function moveBy(steps, cells) {
    const all = areas();
    const from = hover?.area.isConnected ? hover.area.getBoundingClientRect() : null;
    const share = from ? (hover.x - from.left) / from.width + steps / KEY_STEPS : 1;
    const area = all[from ? (all.indexOf(hover.area) + cells + all.length) % all.length : 0];
    area.scrollIntoView({ block: "nearest" });
    const { left, top, width } = area.getBoundingClientRect();
    hover = { area, x: left + width * Math.min(1, Math.max(0, share)), y: top, byKey: true };
    update();
  }

  function zoom(factor) {
    const { start, end } = shown();
    const around = hover ? cursor.time : end;
    showRange(around - factor * (around - start), Math.min(Math.max(end, now()), around + factor * (end - around)));
  }

  const KEYS = {
    ArrowLeft: () => moveBy(-1, 0), ArrowRight: () => moveBy(1, 0), ArrowUp: () => moveBy(0, -1), ArrowDown: () => moveBy(0, 1),
    "+": () => zoom(0.5), "=": () => zoom(0.5), "-": () => zoom(2), 0: () => showLive(), Enter: () => hover && pickAt(hover), Escape: leave,
  };
  grid.addEventListener("keydown", (event) => {
    if (event.target !== grid || event.ctrlKey || event.metaKey || event.altKey || !KEYS[event.key] || !areas().length) return;
    event.preventDefault();
    KEYS[event.key]();
  });
  grid.addEventListener("focus", () => grid.matches(":focus-visible") && !hover && areas().length && moveBy(0, 0));
  grid.addEventListener("blur", () => hover?.byKey && leave());

  const areaOf = (event) => (event.target.closest("a") ? null : event.target.closest(".area"));
  cursor.addEventListener("move", place);
  figure.addEventListener("pointerdown", (event) => {
    if (event.button === 0 && areaOf(event)) drag = { area: areaOf(event), x: event.clientX };
  });
  figure.addEventListener("pointermove", (event) => {
    const area = drag?.area ?? areaOf(event);
    if (!area) return hover && leave();
    if (drag && Math.abs(event.clientX - drag.x) >= LEAST_DRAG_PX) {
      figure.setPointerCapture(event.pointerId);
      showSelection(event.clientX);
    }
    hover = { area, x: event.clientX, y: event.clientY };
    update();
  });
  figure.addEventListener("pointerup", (event) => {
    const ended = drag;
    [drag, selection.hidden] = [null, true];
    if (!ended) return;
    if (Math.abs(event.clientX - ended.x) < LEAST_DRAG_PX) pickAt(ended);
    else showRange(...[ended.x, event.clientX].map((x) => timeAt(ended.area, x)).sort((a, b) => a - b));
  });
  figure.addEventListener("pointerleave", leave);
  figure.addEventListener("pointercancel", leave);
  figure.addEventListener("dblclick", (event) => areaOf(event) && showLive());
  return { update, isDragging: () => Boolean(drag) };
}

function tipRows(cell, time, { start, end, step }) {
  const rows = cell.lines.map((line) => {
    const at = pointAt(line, time, Math.max(step ?? 0, (end - start) / 100));
    if (at === null) return null;
    const spread = line.lows && line.lows[at] !== line.highs[at] && `${line.text(line.lows[at])} – ${line.text(line.highs[at])}`;
    return el("div", {}, el("i", { style: `background:var(--${line.colour})` }), line.label,
      el("b", {}, line.text(line.means[at])), spread && el("span", { class: "muted" }, spread));
  });
  const shades = (cell.shades ?? []).filter(({ from, to }) => from <= time && time <= to);
  return [el("div", { class: "muted" }, timeText(time)), rows, shades.map((shade) => el("div", { class: `toned ${shade.tone}` }, shade.label))];
}

// The nearest point, unless the cursor is in a gap and further than `reach` from it.
function pointAt({ times, means }, time, reach) {
  const next = times.findIndex((one) => one >= time);
  const sides = next < 0 ? [times.length - 1] : [next - 1, next];
  const known = sides.filter((at) => (means[at] ?? null) !== null);
  const [nearest] = known.sort((a, b) => Math.abs(times[a] - time) - Math.abs(times[b] - time));
  return known.length === 2 || Math.abs(times[nearest] - time) <= reach ? nearest : null;
}
