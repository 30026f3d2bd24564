// Steps, threads and streams on one clock.
import { csv } from "xpulse/csv";
import { download, el, fill, panel } from "xpulse/dom";
import { t } from "xpulse/i18n";
import { colour, faded } from "xpulse/theme";
import {
  RULER_PX, axisTicks, facts, fitted, outline, paintGrid, paintRow, paintRuler, pixelOf, scrolling, surface, tooltip,
} from "xpulse/trace/canvas";
import { LAYER, fillOf, frameLine, frameOf, framesOf } from "xpulse/trace/frames";
import { stackList } from "xpulse/trace/graph";
import { Lanes } from "xpulse/trace/lanes";
import { Rows } from "xpulse/trace/layout";
import { duration, percent, size } from "xpulse/trace/units";
import { Viewport, gestures, keys } from "xpulse/trace/viewport";

const STEPS_PX = 22;
const CURVE_PX = 30;
const MAX_MARKED = 400;

// `onRange([from, to] or null)` reports a picked range, and `onNode(node)` a picked kernel's place in the device graph,
// whose frames `framesTo(node)` gives. The element has `setRange(range)`.
export function timeline(data, steps, { name, signal, onRange, onNode, framesTo }) {
  const frames = framesOf(data);
  const stepRows = new Rows([0, steps.length], steps.map((step) => step.start_ns), steps.map((step) => step.start_ns + step.duration_ns));
  const curves = [
    { label: t("trace_page.timeline.utilisation"), values: data.utilisation, most: 1, show: percent, ink: "series-2" },
    { label: t("trace_page.timeline.memory"), values: data.memory_bytes, most: Math.max(1, ...data.memory_bytes), show: size, ink: "series-3" },
    ...(data.cards ?? []).map((curve) => ({ ...curve, most: Math.max(1, ...curve.values) })),
  ].filter((curve) => curve.values.length);
  const curvesTop = RULER_PX + (steps.length ? STEPS_PX : 0);
  const lanes = new Lanes(data, curvesTop + curves.length * CURVE_PX);
  const { rows } = lanes;
  let [range, hovered, picked, marked] = [null, -1, -1, []];

  const tip = tooltip();
  const details = el("div", { class: "picked", hidden: true });
  const canvas = surface({ tabindex: 0, role: "img", "aria-label": t("trace_page.title.timeline") }, paint, signal);
  const scroller = scrolling(canvas, 520);
  const viewport = new Viewport(canvas.redraw);
  const gutter = () => (canvas.clientWidth < 700 ? 92 : 176);
  const laneName = (lane) => (lane.role ? `${frameOf(lane.role, LAYER.group).title.slice(1, -1)} ${lane.name}` : lane.name);
  const frameAt = (bar) => frames[data.frame[bar]];
  const mergedText = (bar) => t("trace_page.timeline.merged", { count: data.count[bar] });
  const look = {
    fill: (bar) => fillOf(frameAt(bar).layer, data.count[bar] > 1 ? 1 : frameAt(bar).shade),
    label: (bar) => (data.count[bar] > 1 ? mergedText(bar) : frameAt(bar).label),
  };

  function paint(pen, width, height) {
    const axis = { from: viewport.from, to: viewport.to, left: gutter(), width: width - gutter() };
    const [marks, scrolled] = [axisTicks(axis, true), scroller.scrollTop];
    paintGrid(pen, axis, marks, height);
    pen.save();
    pen.translate(0, -scrolled);
    const heading = (text, top, bottom, ink = "muted") => {
      pen.fillStyle = colour("line");
      pen.fillRect(0, bottom - 1, width, 1);
      pen.fillStyle = colour(ink);
      pen.fillText(fitted(pen, text, axis.left - 14), 8, Math.min(bottom - 11, Math.max(top, scrolled + RULER_PX) + 11));
    };
    if (steps.length) {
      heading(t("trace_page.timeline.steps"), RULER_PX, curvesTop);
      const stepLook = { fill: (bar) => fillOf(LAYER.group, 3 * (bar % 2)), label: (bar) => `#${steps[bar].step}  ${duration(steps[bar].duration_ns)}` };
      paintRow(pen, stepRows, 0, axis, RULER_PX + 2, STEPS_PX - 4, stepLook);
    }
    curves.forEach((curve, index) => {
      const top = curvesTop + index * CURVE_PX;
      heading(curve.label, top, top + CURVE_PX);
      paintCurve(pen, axis, curve, data.length_ns, top + CURVE_PX - 1);
    });
    for (const lane of lanes.lanes) {
      if (lane.top + lane.height < scrolled || lane.top > scrolled + height) continue;
      heading(`${lane.rows > 1 ? (lane.isOpen ? "▾ " : "▸ ") : ""}${laneName(lane)}`, lane.top, lane.top + lane.height, "text");
      for (let row = 0; row < lane.rows; row++) {
        const top = lane.top + 2 + row * lane.rowHeight;
        if (top + lane.rowHeight > scrolled && top < scrolled + height) paintRow(pen, rows, lane.first_row + row, axis, top, lane.rowHeight, look);
      }
    }
    paintMarks(pen, axis);
    pen.restore();
    paintRuler(pen, axis, marks);
    if (range) paintRange(pen, axis, range, height);
    canvas.dataset.shown = `${viewport.from} ${viewport.to}`;
  }

  function paintMarks(pen, axis) {
    const mark = ({ row, start, end }, ink) => outline(pen, axis, start, end, ...lanes.boxOf(row), colour(ink));
    if (hovered >= 0) mark(lanes.spanOf(hovered), "muted");
    pen.beginPath();
    pen.rect(axis.left, 0, axis.width, lanes.bottom);
    pen.clip();
    for (const work of marked) {
      const [launch, kernel] = [lanes.launchOf(work), lanes.spanOf(work)];
      if (!launch) continue;
      const [[x0, y0], [x1, y1]] = [launch, kernel].map(({ row, start }) => {
        const [top, height] = lanes.boxOf(row);
        return [Math.max(-1e5, Math.min(1e5, pixelOf(axis, start))), top + height / 2];
      });
      pen.strokeStyle = faded(colour("critical"), marked.length > 8 ? 0.3 : 1);
      pen.lineWidth = 1.5;
      pen.beginPath();
      pen.moveTo(x0, y0);
      pen.bezierCurveTo(x0, (y0 + y1) / 2, x1, (y0 + y1) / 2, x1, y1);
      pen.stroke();
      if (marked.length <= 8) mark(work === picked ? launch : kernel, "critical");
    }
    if (picked >= 0) mark(lanes.spanOf(picked), "text");
  }

  const barFacts = (bar) => facts(
    [t("trace_page.column.duration"), duration(data.length[bar])], [t("trace_page.timeline.start"), duration(rows.start[bar])]);
  const barTitle = (bar) => (data.count[bar] > 1 ? el("span", { class: "frame" }, mergedText(bar)) : frameLine(frameAt(bar)));
  const heightOf = (point) => point.y + scroller.scrollTop;
  const isOnBars = (point) => point && point.y >= RULER_PX && point.x >= gutter();
  const barAt = (point) => (isOnBars(point) ? lanes.barAt(heightOf(point), point.position, 2 * point.perPixel) : -1);
  const stepAt = (point) => (isOnBars(point) && heightOf(point) < curvesTop ? steps[stepRows.at(0, point.position)] : undefined);

  function describe(point) {
    if (hovered >= 0) return [barTitle(hovered), barFacts(hovered)];
    if (!isOnBars(point)) return null;
    const [step, curve] = [stepAt(point), curves[Math.floor((heightOf(point) - curvesTop) / CURVE_PX)]];
    if (step) return facts([t("trace_page.column.step"), String(step.step)], [t("trace_page.column.duration"), duration(step.duration_ns)]);
    const value = curve?.values[Math.floor(curve.values.length * point.position / data.length_ns)];
    return curve ? facts([curve.label, curve.show(value)]) : null;
  }

  function fit(...spans) {
    const [from, to] = [Math.min(...spans.map((span) => span.start)), Math.max(...spans.map((span) => span.end))];
    const margin = Math.max(100, (to - from) / 12);
    viewport.glide(from - margin, to + margin);
  }

  function pick(bar) {
    picked = bar;
    details.hidden = bar < 0;
    const isSingle = bar >= 0 && data.count[bar] === 1;
    const isWork = isSingle && lanes.isDeviceWork(bar);
    const works = isWork ? [bar] : isSingle ? lanes.launchedBy(bar) : [];
    marked = works.slice(0, MAX_MARKED);
    canvas.redraw();
    if (bar < 0) return;
    const launch = isWork && lanes.launchOf(bar);
    const lead = launch && duration(Math.max(0, rows.start[bar] - launch.start));
    const fitAll = () => fit(lanes.spanOf(bar), ...(launch ? [launch] : marked.map((work) => lanes.spanOf(work))));
    fill(details,
      el("div", { class: "row" }, barTitle(bar), el("div", { class: "tools" }, barFacts(bar),
        (launch || (!isWork && marked.length > 0)) && el("button", { type: "button", onclick: fitAll }, t("trace_page.timeline.fit")))),
      isWork && el("span", { class: "muted" }, launch ? t("trace_page.timeline.launched", { time: lead }) : t("trace_page.timeline.no_launch")),
      launch && data.node[bar] >= 0 && stackList(framesTo(data.node[bar]).slice(0, -1)),
      !isWork && works.length > 0 && el("span", { class: "muted" }, t("trace_page.timeline.launches", {
        count: works.reduce((sum, work) => sum + data.count[work], 0),
      })));
    if (isWork && data.node[bar] >= 0) onNode(data.node[bar]);
  }

  gestures(canvas, viewport, {
    gutter,
    scroller,
    hover(point) {
      const bar = barAt(point);
      if (bar !== hovered) canvas.redraw();
      hovered = bar;
      const words = describe(point);
      tip.show(words && point.event, words);
      if (point) canvas.style.cursor = point.y < RULER_PX ? "col-resize" : point.x < gutter() || stepAt(point) ? "pointer" : "";
    },
    click(point) {
      const [lane, step] = [lanes.laneAt(heightOf(point)), stepAt(point)];
      if (point.y < RULER_PX) onRange(null);
      else if (step) onRange([step.start_ns, step.start_ns + step.duration_ns]);
      else if (point.x >= gutter()) pick(barAt(point));
      else if (lane) {
        lane.isOpen = !lane.isOpen;
        lanes.arrange();
        scroller.setHeight(lanes.bottom);
        canvas.redraw();
      }
    },
    doubleClick(point) {
      const [bar, step] = [barAt(point), stepAt(point)];
      if (step) fit({ start: step.start_ns, end: step.start_ns + step.duration_ns });
      else if (bar >= 0) fit(lanes.spanOf(bar));
      else if (isOnBars(point)) viewport.press("0");
    },
    drag(first) {
      if (first.y >= RULER_PX && !first.event.shiftKey) return null;
      return (point, isLast) => {
        const ends = [first, point].map(({ position }) => Math.round(Math.max(0, Math.min(data.length_ns, position))));
        range = ends[0] === ends[1] ? null : ends.sort((a, b) => a - b);
        canvas.redraw();
        if (isLast) onRange(range);
      };
    },
  });

  function exportInView() {
    const lines = [["lane", "depth", "name", "start_ns", "duration_ns", "spans"]];
    for (const lane of lanes.lanes) {
      for (let bar = rows.offsets[lane.first_row], depth = 0; bar < rows.offsets[lane.first_row + lane.rows]; bar++) {
        while (bar >= rows.offsets[lane.first_row + depth + 1]) depth++;
        if (rows.end[bar] < viewport.from || rows.start[bar] > viewport.to) continue;
        lines.push([laneName(lane), depth, frameAt(bar).name, rows.start[bar], data.length[bar], data.count[bar]]);
      }
    }
    download(`${name}.timeline.csv`, csv(lines), "text/csv");
  }

  const notes = [
    data.merged_below_ns && t("trace_page.timeline.merged_note", { time: duration(data.merged_below_ns) }),
    data.lanes_left_out && t("trace_page.timeline.lanes_note", { count: data.lanes_left_out }),
  ];
  const tools = [
    el("button", { type: "button", onclick: () => { viewport.press("0"); pick(-1); onRange(null); } }, t("trace_page.flame.reset")),
    el("button", { type: "button", class: "export", onclick: exportInView }, t("trace_page.timeline.export")),
  ];
  const element = panel({ title: t("trace_page.title.timeline"), note: notes.filter(Boolean).join(" "), tools },
    el("div", { class: "graph-view" }, scroller), tip, details, el("div", { class: "foot" }, t("trace_page.timeline.keys")));
  element.classList.add("timeline");
  element.dataset.curves = curves.map((curve) => curve.label).join();
  keys(element, (key) => {
    if (key !== "Escape") return viewport.press(key);
    pick(-1);
    onRange(null);
    return true;
  }, signal);
  scroller.setHeight(lanes.bottom);
  viewport.resize(data.length_ns);
  element.setRange = (next) => {
    range = next;
    canvas.redraw();
  };
  return element;
}

function paintCurve(pen, axis, { values, most, ink, show, isLabelled }, length, floor) {
  const edge = (index) => Math.round(Math.max(axis.left, Math.min(axis.left + axis.width, pixelOf(axis, length * index / values.length))));
  pen.fillStyle = faded(colour(ink), isLabelled ? 0.25 : 0.55);
  values.forEach((value, index) => pen.fillRect(edge(index), floor, edge(index + 1) - edge(index), -(CURVE_PX - 4) * value / most));
  if (!isLabelled) return;
  // A card is read a few times in a capture, so each reading has room for its value.
  const starts = [...values.keys()].filter((index) => values[index] !== values[index - 1]);
  pen.fillStyle = colour("text");
  starts.forEach((index, at) => {
    const room = edge(starts[at + 1] ?? values.length) - edge(index) - 9;
    if (values[index] !== null && room > 30) pen.fillText(fitted(pen, show(values[index]), room), edge(index) + 4, floor - 10);
  });
}

function paintRange(pen, axis, range, height) {
  const [from, to] = range.map((time) => Math.max(axis.left, Math.min(axis.left + axis.width, pixelOf(axis, time))));
  pen.fillStyle = faded(colour("panel"), 0.6);
  pen.fillRect(axis.left, RULER_PX, from - axis.left, height);
  pen.fillRect(to, RULER_PX, axis.left + axis.width - to, height);
  pen.fillStyle = faded(colour("accent"), 0.22);
  pen.fillRect(from, 0, to - from, RULER_PX - 1);
  pen.fillStyle = colour("accent");
  for (const x of [from, to]) pen.fillRect(Math.round(x) - 1, 0, 1.5, height);
}
