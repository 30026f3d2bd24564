// The silences in force, and the form that makes one.
import { action } from "xpulse/alerts/words";
import { el, panel } from "xpulse/dom";
import { span } from "xpulse/format";
import { t } from "xpulse/i18n";
import { table } from "xpulse/table";
import { timeText, withZone } from "xpulse/time/view";

const MATCHERS = ["rule", "node", "device", "job"];
const MINUTES = [30, 120, 480, 1440, 10_080, 43_200];
const labelOf = (name) => t(`alerts.page.field.${name}`);

// The element has `show(present)` and `ask(scope)`, which opens the form.
export function silencesPanel(act) {
  const inputs = Object.fromEntries([...MATCHERS, "reason"].map((name) => [name, el("input", { name, maxlength: 253 })]));
  const minutes = el("select", { name: "minutes" }, MINUTES.map((value) => el("option", { value, selected: value === 120 }, span(60 * value))));

  function submit() {
    const given = Object.entries(inputs).map(([name, input]) => [name, input.value.trim()]).filter(([, value]) => value);
    act("POST", "silences", { ...Object.fromEntries(given), minutes: Number(minutes.value) });
  }

  const dialog = el("dialog", {}, el("form", { method: "dialog", class: "stack", onsubmit: submit },
    el("h2", {}, t("alerts.page.silence_new")), el("p", { class: "muted" }, t("alerts.page.silence_help")),
    Object.entries({ ...inputs, minutes }).map(([name, input]) => el("label", {}, labelOf(name), input)),
    el("div", { class: "tools" },
      el("button", { type: "button", onclick: () => dialog.close() }, t("alerts.page.cancel")),
      el("button", { class: "primary" }, t("alerts.page.confirm")))));

  function ask(scope) {
    for (const [name, input] of Object.entries(inputs)) input.value = scope[name] ?? "";
    dialog.showModal();
  }

  const scopeText = (one) => MATCHERS.filter((name) => one[name]).map((name) => `${labelOf(name)} ${one[name]}`).join(" · ");
  const rows = table([
    { title: t("alerts.page.matches"), value: (one) => scopeText(one) || t("alerts.page.everything") },
    { title: labelOf("reason"), value: (one) => one.reason || null },
    { title: withZone(t("alerts.page.until")), class: "tight", value: (one) => one.until_ms, show: (one) => timeText(one.until_ms) },
    { title: "", class: "tight", show: (one) => action(t("alerts.page.lift"), one.id, () => act("DELETE", `silences/${one.id}`)) },
  ], [], { limit: 10, empty: t("alerts.page.silences_none") });
  const tools = action(t("alerts.page.silence_new"), "new", () => ask({}));
  return Object.assign(panel({ title: t("alerts.page.silences"), tools }, rows, dialog), {
    id: "silences", ask, show: ({ silences }) => rows.update(silences),
  });
}
