// What a mistyped address shows.
import { banner } from "xpulse/findings";
import { t } from "xpulse/i18n";

export function render(root) {
  root.append(banner("neutral", t("web.missing.title"), { detail: t("web.missing.detail", { path: location.pathname }) }));
}
