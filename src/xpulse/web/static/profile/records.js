// The table of analysis records.
import { badge, el, fill, panel, prose, refill } from "xpulse/dom";
import { language, pick, t } from "xpulse/i18n";
import { page } from "xpulse/page";
import { address, send } from "xpulse/source";
import { table } from "xpulse/table";
import { timeText, withZone } from "xpulse/time/view";
import { size } from "xpulse/trace/units";

export const downloadAddress = (id, form, against = null) => address(`ui/profiles/${id}/download`, { form, against, lang: language });

export function parametersText({ wish, pids, bytes }) {
  if (!wish) return size(bytes);
  const more = pids.filter((pid) => !wish.pids.includes(pid));
  return [
    wish.steps ? t("profile.wish.steps", wish) : t(`profile.wish.${wish.stacks_only ? "stacks" : "duration"}`, wish),
    wish.memory && t("profile.field.memory"),
    wish.all_threads && t("profile.field.all_threads"),
    more.length > 0 && t("profile.wish.led_to", { pids: more }),
  ].filter(Boolean).join(" · ");
}

// The element has `show(present)`.
export function recordsTable(onChange, onMore) {
  let [records, chosen] = [[], null];
  const [note, failure] = [el("span"), el("p", { class: "wrong", role: "alert" })];
  const action = (name, row, onclick) => el("button", { type: "button", class: `link ${name}`, "data-id": row.id, onclick }, t(`profile.action.${name}`));
  const link = (name, href) => el("a", { class: name, href, title: t(`profile.action.${name}_hint`) }, t(`profile.action.${name}`));

  async function remove(row) {
    if (!confirm(t("profile.action.confirm", { title: row.title, time: timeText(row.time) }))) return;
    fill(failure);
    await send("DELETE", `ui/profiles/${row.id}`).catch((error) => fill(failure, prose(error.message)));
    onChange();
  }

  function choose(id) {
    chosen = id;
    draw();
  }

  // Of two records the older is the baseline, whichever was chosen first.
  function comparing(row) {
    const other = records.find((one) => one.id === chosen);
    if (!other) return action("compare", row, () => choose(row.id));
    if (other === row) return action("cancel", row, () => choose(null));
    const [older, newer] = [row, other].sort((a, b) => a.time - b.time);
    return link("with_this", address("profile", { id: newer.id, against: older.id }));
  }

  const actions = (row) => [
    row.status === "done" && [link("view", address("profile", { id: row.id })), comparing(row), link("html", downloadAddress(row.id, "html"))],
    row.bytes !== null && link("trace", downloadAddress(row.id, "trace")),
    page.site.is_operator && action("remove", row, () => remove(row)),
  ];
  const subject = ({ wish, title }) => (!wish ? title : wish.pids.length ? `PID ${wish.pids.join(", ")}` : wish.names.join(", "));
  const list = table([
    { title: withZone(t("profile.column.time")), class: "tight", value: (row) => row.time, show: (row) => timeText(row.time) },
    { title: t("profile.field.node"), class: "tight", value: (row) => row.node,
      show: ({ node, wish }) => (node ? el("a", { href: address("node", { node }) }, node) : !wish ? el("span", { class: "muted" }, t("profile.uploaded")) : null) },
    { title: t("profile.column.parameters"), class: "parameters", value: subject, show: (row) => [subject(row), " ", el("span", { class: "muted" }, parametersText(row))] },
    { title: t("profile.column.status"), class: "outcome", value: (row) => row.status, show: outcome },
    { title: t("profile.column.actions"), numeric: true, class: "actions", show: actions },
  ], [], { limit: Infinity, wraps: true, empty: t("profile.no_records"), rowClass: (row) => `${row.status} ${row.id === chosen ? "chosen" : ""}` });
  const more = el("button", { type: "button", hidden: true, onclick: onMore }, t("profile.older"));

  function draw() {
    if (!records.some((row) => row.id === chosen)) chosen = null;
    refill(note, chosen && t("profile.action.choose_other"));
    list.update(records);
  }

  return Object.assign(panel({ title: t("profile.records"), note }, failure, list, more), {
    id: "records",
    show(present) {
      ({ records } = present);
      more.hidden = !present.has_more;
      draw();
    },
  });
}

function outcome({ status, error, finding, is_sampled: isSampled }) {
  const label = t(`profile.status.${status}`);
  if (status === "failed") return [badge("critical", label), prose(pick(error))];
  if (status !== "done") return el("span", { class: `badge busy ${status === "queued" ? "neutral" : "info"}` }, label);
  const found = finding
    ? el("span", { class: `toned ${finding.severity}` }, prose(pick(finding.title)))
    : el("span", { class: "muted" }, t(isSampled ? "profile.status.sampled" : "profile.status.clean"));
  return [badge("ok", label), found];
}
