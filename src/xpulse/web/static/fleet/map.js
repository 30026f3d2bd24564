// Every card on one canvas. Only the rows in view are painted.
import { badge, el } from "xpulse/dom";
import { arrange, hit } from "xpulse/fleet/layout";
import { STATE_TONES } from "xpulse/fleet/scale";
import { number } from "xpulse/format";
import { t } from "xpulse/i18n";
import { jobLabel, nodeLink } from "xpulse/jobs/words";
import { colour } from "xpulse/theme";
import { facts, fitted, scrolling, surface, tooltip } from "xpulse/trace/canvas";

const TALLEST_PX = 820;
const NUMBERS_FROM_PX = 30;
const NOTABLE_SKEW_MS = 1000;

// The element has `show(groups, scale, valueLabel)`.
export function fleetMap() {
  let shown = { groups: [] };
  let placed = { cells: [], labels: [], width: null };
  let pointed = null; // the cell that the keys are on
  const tip = tooltip();
  tip.setAttribute("aria-live", "polite");
  const canvas = surface({
    role: "application", tabindex: 0, "aria-label": t("fleet.map.keys"), onpointermove, onclick, onpointerleave: () => tip.show(null),
    onkeydown, onfocus: () => canvas.matches(":focus-visible") && point(0), onblur: () => point(null),
  }, paint, new AbortController().signal);
  const scroller = scrolling(canvas, TALLEST_PX);
  const element = el("div", { class: "fleet-map" }, scroller, tip);

  function place() {
    const width = scroller.clientWidth;
    placed = { ...arrange(shown.groups, width), width };
    scroller.setHeight(placed.height);
    element.dataset.cards = placed.cells.length;
  }

  function paint(pen, _, height) {
    if (placed.width !== scroller.clientWidth) place();
    const top = scroller.scrollTop;
    const inView = (box) => box.y + box.h >= top && box.y <= top + height;
    const hatch = hatching(pen);
    pen.translate(0, -top);
    for (const { x, y, w, h, text, group } of placed.labels.filter(inView)) {
      pen.fillStyle = colour(group?.link ? "accent" : group ? "text" : "muted");
      pen.fillText(fitted(pen, group ? `${text} · ${group.count}` : text, w), x, y + h / 2);
      pen.fillStyle = colour("line");
      if (group) pen.fillRect(x, y + h - 1, w, 1);
    }
    pen.textAlign = "center";
    for (const cell of placed.cells) if (inView(cell)) paintCell(pen, cell, shown.scale, hatch);
    pen.textAlign = "start";
    const cell = placed.cells[pointed];
    [pen.strokeStyle, pen.lineWidth] = [colour("accent"), 3];
    if (cell) pen.strokeRect(cell.x, cell.y, cell.w, cell.h);
  }

  function point(index) {
    const cell = placed.cells[pointed = index];
    canvas.redraw();
    if (!cell) return tip.show(null);
    scroller.reveal(cell.y - cell.h, cell.y + cell.h);
    const { left, top } = canvas.getBoundingClientRect();
    return tip.show({ clientX: left + cell.x + cell.w / 2, clientY: top + cell.y + cell.h / 2 - scroller.scrollTop },
      describe(cell.card, shown), el("div", { class: "muted" }, t("fleet.map.keys")));
  }

  function onkeydown(event) {
    const { cells } = placed;
    const at = cells[pointed] ? pointed : 0;
    const startsNode = (index) => cells[index].card.node !== cells[index - 1]?.card.node;
    const press = {
      ArrowLeft: () => point(Math.max(0, at - 1)),
      ArrowRight: () => point(Math.min(cells.length - 1, at + 1)),
      ArrowUp: () => point([...cells.keys()].findLast((index) => index < at && startsNode(index)) ?? at),
      ArrowDown: () => point([...cells.keys()].find((index) => index > at && startsNode(index)) ?? at),
      Enter: () => location.assign(nodeLink(cells[at].card.node, cells[at].card.device)),
      Escape: () => point(null),
    }[event.key];
    if (!press || !cells.length || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    press();
  }

  function under(event) {
    const box = canvas.getBoundingClientRect();
    const [x, y] = [event.clientX - box.left, event.clientY - box.top + scroller.scrollTop];
    const { card, node, group } = hit(placed.cells, x, y) ?? hit(placed.labels, x, y) ?? {};
    return { card, group, link: card ? nodeLink(card.node, card.device) : node ? nodeLink(node) : group?.link };
  }

  function onpointermove(event) {
    const { card, group, link } = under(event);
    canvas.style.cursor = link ? "pointer" : "";
    tip.show((card || group) && event, card ? describe(card, shown) : group?.title);
  }

  function onclick(event) {
    const { link } = under(event);
    if (link) window.open(link, event.ctrlKey || event.metaKey ? "_blank" : "_self");
  }

  element.show = (groups, scale, valueLabel) => {
    shown = { groups, scale, valueLabel };
    place();
    canvas.redraw();
  };
  return element;
}

function paintCell(pen, { x, y, w, h, card }, scale, hatch) {
  const look = scale.paintOf(card);
  pen.fillStyle = look?.fill ?? hatch;
  if (w < NUMBERS_FROM_PX) pen.fillRect(x, y, w, h);
  else {
    pen.beginPath();
    pen.roundRect(x, y, w, h, 4);
    pen.fill();
    pen.fillStyle = look?.ink ?? colour("text");
    if (card.value !== null) pen.fillText(scale.brief(card.value), x + w / 2, y + h / 2 + 1);
  }
  if (card.state !== "faulty") return;
  // A ring with a gap inside it, so that it shows on any colour and without colour.
  pen.lineWidth = w < NUMBERS_FROM_PX ? 1 : 2;
  pen.strokeStyle = colour("panel");
  pen.strokeRect(x + 1.5 * pen.lineWidth, y + 1.5 * pen.lineWidth, w - 3 * pen.lineWidth, h - 3 * pen.lineWidth);
  pen.lineWidth = 2;
  pen.strokeStyle = colour("critical");
  pen.strokeRect(x + (w >= NUMBERS_FROM_PX), y + (w >= NUMBERS_FROM_PX), w - 2 * (w >= NUMBERS_FROM_PX), h - 2 * (w >= NUMBERS_FROM_PX));
}

function hatching(pen) {
  const tile = el("canvas", { width: 5, height: 5 }).getContext("2d");
  tile.fillStyle = colour("raised");
  tile.fillRect(0, 0, 5, 5);
  tile.fillStyle = colour("muted");
  tile.globalAlpha = 0.55;
  for (let at = 0; at < 5; at++) tile.fillRect(at, 4 - at, 1, 1);
  return pen.createPattern(tile.canvas, "repeat");
}

function describe(card, { scale, valueLabel }) {
  return [
    el("div", { class: "row" }, el("b", {}, `${card.node} · ${t("web.place.device", card)}`), badge(STATE_TONES[card.state], t(`fleet.state.${card.state}`))),
    facts([valueLabel, scale.text(card.value)], card.model && [t("fleet.column.model"), card.model],
      [t("fleet.column.job"), card.jobs.map(jobLabel).join(", ") || t("fleet.free")],
      Math.abs(card.skewMs) >= NOTABLE_SKEW_MS && [t("fleet.column.skew"), `${number(card.skewMs / 1000, 1)} s`]),
  ];
}
