// A job's alerts, on its own page.
import { alertColumns } from "xpulse/alerts/words";
import { panel } from "xpulse/dom";
import { t } from "xpulse/i18n";
import { table } from "xpulse/table";

export function alertsSection() {
  const rows = table(alertColumns().filter((column) => column.title !== t("alerts.column.job")), [], { limit: 5, wraps: true });
  return Object.assign(panel(t("alerts.title"), rows), { id: "alerts", show: (alerts) => rows.update(alerts) });
}
