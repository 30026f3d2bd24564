// Draws the bar at the top, then hands the page to its entry module.
import { el, notice, prose } from "xpulse/dom";
import { language, pick, switchLanguage, t } from "xpulse/i18n";
import { page } from "xpulse/page";
import { errorNotice } from "xpulse/source";
import { switchTheme } from "xpulse/theme";

const { site } = page;
const root = document.getElementById("root");
const icon = el("img", { src: document.querySelector("link[rel=icon]").href, alt: "", width: 24, height: 24 });
const link = ({ path, label, current }) => el("a", { href: path, "aria-current": current && "page" }, pick(label));

root.tabIndex = -1;
root.before(el("header", { class: "top" },
  site && el("button", { type: "button", class: "skip", onclick: () => root.focus() }, t("web.skip")),
  el(site ? "a" : "span", { class: "brand", href: site && "./" }, icon, "xpulse"),
  site ? el("nav", {}, site.links.map(link)) : el("span", { class: "subject" }, document.title.replace(/ · xpulse$/, "")),
  el("div", { class: "tools" },
    site && !site.is_operator && el("a", { href: "login" }, t("web.log_in")),
    el("button", { type: "button", id: "language", onclick: switchLanguage }, language === "zh" ? "English" : "中文"),
    el("button", { type: "button", id: "theme", onclick: switchTheme, title: t("web.theme"), "aria-label": t("web.theme") }, "◐"))));
if (site) document.title = `${pick(site.title)} · xpulse`;
if (site?.simulated) root.before(el("div", { class: "simulated" }, notice("info", prose(t("web.simulated")))));

const { render } = await import(page.entry);
try {
  await render(root, page.data);
} catch (error) {
  if (error.name !== "ServerError") throw error;
  root.append(errorNotice(error));
}
document.body.dataset.ready = "true";
