// The bar that sets a page's time range and zone.
import { choice, el, fill } from "xpulse/dom";
import { t } from "xpulse/i18n";
import { fromWallClock, offsetName } from "xpulse/time/clock";
import { localZone, now, range, setZone, showLive, showRange, timeText, zone } from "xpulse/time/view";
import { onParams } from "xpulse/url";

const UNITS = { minutes: 60, hours: 3600, days: 86400 };
const PRESETS = [["minutes", 5], ["minutes", 15], ["hours", 1], ["hours", 6], ["hours", 24], ["days", 7], ["days", 30]];

// `defaultSeconds` is what the page passes to `range`.
export function timeControls(defaultSeconds) {
  const current = () => range(defaultSeconds);
  const presets = choice(PRESETS.map(([unit, count]) => [count * UNITS[unit], t(`time.${unit}`, { count })]),
    null, showLive, t("time.range"));
  const live = el("button", { type: "button", id: "live", onclick: () => showLive() });
  const picker = rangePicker(current);
  const zones = el("select", { id: "zone", "aria-label": t("time.zone"), onchange: () => setZone(zones.value) });

  function move(sign, name, change) {
    const onclick = () => {
      const { start, end } = current();
      const [from, to] = change(start, end, (end - start) / 2);
      const past = Math.max(0, to - now());
      showRange(from - past, to - past);
    };
    return el("button", { type: "button", onclick, title: name, "aria-label": name }, sign);
  }

  function show() {
    const { start, end, isLive, seconds } = current();
    presets.show(seconds);
    live.disabled = isLive;
    fill(live, isLive ? `● ${t("time.live")}` : t("time.back_to_live"));
    const [from, to] = [timeText(start), timeText(end)];
    fill(picker.firstChild, isLive ? t("time.custom") : `${from} – ${from.slice(0, 10) === to.slice(0, 10) ? to.slice(11) : to}`);
    const near = [...new Set([zone(), localZone, "UTC", "Asia/Shanghai"])];
    const others = (Intl.supportedValuesOf?.("timeZone") ?? []).filter((name) => !near.includes(name));
    const label = (name) => (name === "UTC" ? name : `${offsetName(end, name)} ${name}`);
    fill(zones, near.map((name) => el("option", { value: name }, label(name))), others.map((name) => el("option", {}, name)));
  }

  onParams(show);
  show();
  return el("div", { class: "time-controls tools" }, live, presets, picker,
    el("div", { class: "choice" },
      move("‹", t("time.earlier"), (start, end, half) => [start - half, end - half]),
      move("−", t("time.wider"), (start, end, half) => [start - half, end + half]),
      move("›", t("time.later"), (start, end, half) => [start + half, end + half])),
    zones);
}

function rangePicker(current) {
  const inputs = ["from", "to"].map((name) => el("input", {
    type: "datetime-local", name, step: 1, required: true, min: "1970-01-02T00:00", max: "2099-12-30T00:00",
    oninput: () => inputs[1].setCustomValidity(""),
  }));

  function onsubmit(event) {
    event.preventDefault();
    const [start, end] = inputs.map((input) => fromWallClock(input.value, zone()));
    inputs[1].setCustomValidity(start < end ? "" : t("time.backwards"));
    if (!inputs[1].reportValidity()) return;
    picker.open = false;
    showRange(start, end);
  }

  function onclick() {
    const { start, end } = current();
    [inputs[0].value, inputs[1].value] = [start, end].map((time) => timeText(time).replace(" ", "T"));
  }

  function onkeydown(event) {
    if (event.key !== "Escape") return;
    picker.open = false;
    picker.firstChild.focus();
  }

  document.addEventListener("pointerdown", (event) => { picker.open &&= picker.contains(event.target); });
  const picker = el("details", { class: "range-picker", onkeydown }, el("summary", { class: "button", onclick }),
    el("form", { class: "panel stack", onsubmit },
      el("label", {}, t("time.from"), inputs[0]), el("label", {}, t("time.to"), inputs[1]),
      el("button", { class: "primary" }, t("time.apply"))));
  return picker;
}
