// A table that sorts by any column.
import { el, refill } from "xpulse/dom";
import { UNKNOWN, t } from "xpulse/i18n";

// A column is {title, value(row), show?(row), numeric?, class?}; one without `value` does not sort.
// Options: sortBy (column index), descending, limit (rows before "show more"), empty (text), rowClass(row), and wraps:
// on a phone, a row whose cells need no titles flows over several lines, and does not scroll sideways.
// The element has `update(rows)`.
export function table(columns, rows, { sortBy = null, descending = false, limit = 100, empty, rowClass, wraps } = {}) {
  const step = limit;
  const body = el("tbody");
  const more = el("button", { type: "button", class: "more", onclick: () => { limit += 5 * step; draw(); } });
  const classOf = (column) => `${column.numeric ? "numeric" : ""} ${column.class ?? ""}`.trim() || null;
  const heads = columns.map((column, index) => el("th", { class: classOf(column), scope: "col" },
    column.value ? el("button", { type: "button", onclick: () => sort(index) }, column.title) : column.title));

  function sort(index) {
    descending = index === sortBy ? !descending : Boolean(columns[index].numeric);
    sortBy = index;
    draw();
  }

  function draw() {
    heads.forEach((head, index) => head.setAttribute("aria-sort",
      index !== sortBy ? "none" : descending ? "descending" : "ascending"));
    const ordered = sortBy === null ? rows : [...rows].sort(comparer(columns[sortBy].value, descending));
    const cell = (column, row) => el("td", { class: classOf(column) }, (column.show ?? column.value)(row) ?? UNKNOWN);
    refill(body, rows.length
      ? ordered.slice(0, limit).map((row) => el("tr", { class: rowClass?.(row) }, columns.map((c) => cell(c, row))))
      : el("tr", {}, el("td", { class: "empty", colspan: columns.length }, empty ?? t("web.no_rows"))));
    more.hidden = rows.length <= limit;
    more.textContent = t("web.show_more", { count: rows.length - limit });
  }

  const element = el("div", { class: wraps ? "table wraps" : "table" }, el("table", {}, el("thead", {}, el("tr", {}, heads)), body), more);
  element.update = (next) => { rows = next; draw(); };
  draw();
  return element;
}

const collator = new Intl.Collator(undefined, { numeric: true });

// Unknown values come last either way.
function comparer(valueOf, descending) {
  return (first, second) => {
    const [a, b] = [valueOf(first) ?? null, valueOf(second) ?? null];
    if (a === null || b === null) return (a === null) - (b === null);
    return (typeof a === "number" ? a - b : collator.compare(a, b)) * (descending ? -1 : 1);
  };
}

// A bar behind a value, for a cell. `share` is from 0 to 1.
export function meter(share, text, tone = "") {
  const width = Math.round(100 * Math.min(1, Math.max(0, share ?? 0)));
  return el("span", { class: `meter ${tone}` },
    el("span", {}, text), el("i", { "aria-hidden": "true" }, el("b", { style: `width:${width}%` })));
}
