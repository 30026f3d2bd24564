// A flame graph as a table of functions: a narrow one beside the graph, and a full one with callers and callees.
import { el, fill } from "xpulse/dom";
import { t } from "xpulse/i18n";
import { meter, table } from "xpulse/table";
import { frameLine } from "xpulse/trace/frames";
import { graphView } from "xpulse/trace/graph";
import { heaviestFirst } from "xpulse/trace/layout";
import { duration, isTime, percent, signed, size } from "xpulse/trace/units";

// `onChoose(frame)` gets a frame's number. With a search, only its matches are listed.
export function functionTable(scene, { onChoose, isNarrow = false, chosen = () => null }) {
  const { tree, frames, matched } = scene;
  const [show, { value, baseline }] = [isTime(scene.mode) ? duration : size, tree.total];
  const change = (row) => row.total / (value[0] || 1) - row.baseline / (baseline[0] || 1);
  const amount = (name) => ({
    title: t(`trace_page.column.${name}`),
    numeric: true,
    value: (row) => row[name],
    show: (row) => (isNarrow ? show(row[name]) : meter(row[name] / value[0], `${show(row[name])} · ${percent(row[name], value[0])}`)),
  });
  const columns = [
    {
      title: t("trace_page.column.function"),
      class: "long",
      value: (row) => frames[row.frame].title,
      show: (row) => el("button", { type: "button", class: "plain", "data-frame": row.frame }, frameLine(frames[row.frame], { isNarrow })),
    },
    amount("self"),
    baseline && isNarrow ? null : amount("total"),
    baseline && { title: t("trace_page.column.change"), numeric: true, value: change, show: (row) => signed(change(row), percent) },
  ].filter(Boolean);
  const rows = (tree.rows ??= tree.functions()).filter((row) => !matched || matched[row.frame]);
  const element = table(columns, rows, {
    sortBy: baseline ? columns.length - 1 : 1,
    descending: true,
    limit: 60,
    empty: t("trace_page.flame.no_match"),
    rowClass: (row) => (row.frame === chosen() ? "chosen" : null),
  });
  element.addEventListener("click", (event) => {
    const button = event.target.closest("tr")?.querySelector("[data-frame]");
    if (!button) return;
    onChoose(Number(button.dataset.frame));
    element.update(rows);
  });
  return element;
}

export function sandwich(signal) {
  const [callers, callees] = [0, 1].map(() => graphView({ signal, tallest: 250 }));
  const [list, graphs] = [el("div", { class: "list" }), el("div", { class: "stack" })];
  let chosenName = null;
  const element = el("div", { class: "sandwich" }, list, graphs);
  element.show = (scene, preferred) => {
    const { tree, frames } = scene;
    let chosen = null;
    function choose(frame) {
      [chosen, chosenName] = [frame, frames[frame].name];
      fill(graphs, [[callers, "callers"], [callees, "callees"]].map(([view, side]) => {
        const around = tree[side](frame);
        view.show({ ...scene, tree: around, rows: heaviestFirst(around), matched: null, isInTimeOrder: false });
        view.viewport.set(0, Infinity);
        return el("div", {}, el("h3", {}, t(`trace_page.flame.${side}`)), view);
      }));
    }
    const rows = (tree.rows ??= tree.functions());
    const first = rows.find((row) => frames[row.frame].name === (preferred ?? chosenName))
      ?? rows.reduce((best, row) => (best?.self >= row.self ? best : row), null);
    if (first) choose(first.frame);
    else fill(graphs);
    fill(list, functionTable(scene, { onChoose: choose, chosen: () => chosen }));
  };
  return element;
}
