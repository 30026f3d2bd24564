// The routes of the OpenAPI document, each with a form that tries it.
import { badge, download, el, fill, panel, prose } from "xpulse/dom";
import { has, pick, t } from "xpulse/i18n";
import { page } from "xpulse/page";
import { address, get } from "xpulse/source";
import { table } from "xpulse/table";

const DOCUMENT = "api/v1/openapi.json";
const MOST_SHOWN = 20_000;
const IN_BOTH = new Map(Object.values(page.messages.api).map((texts) => [texts.en, texts]));

const translated = (english = "") => prose(pick(IN_BOTH.get(english.replace(/\s+/g, " ")) ?? english));
const meaningOf = ({ name, description }) => (description || !has(`api.said.${name}`) ? translated(description) : prose(t(`api.said.${name}`)));

export async function render(root) {
  const { paths, info } = await get(DOCUMENT);
  const routes = Object.entries(paths).flatMap(([path, methods]) => Object.entries(methods)
    .map(([method, operation]) => routePanel(method.toUpperCase(), path, operation)));
  root.append(
    panel({ title: t("api.heading", info), tools: el("a", { class: "button", href: DOCUMENT }, "openapi.json") },
      el("p", {}, prose(t("api.about")))),
    ...routes);
}

function routePanel(method, path, { description, parameters = [] }) {
  const answer = el("div", { class: "stack answer" });
  const field = ({ name, required, schema }) => el("input", { name, required, "aria-label": name, placeholder: String(schema?.default ?? "") });
  const fields = parameters.length > 0 && table([
    { title: t("api.parameter"), class: "tight", show: ({ name, required }) => [el("code", {}, name), required && " *"] },
    { title: t("api.meaning"), show: meaningOf },
    { title: t("api.value"), numeric: true, show: field },
  ], parameters);

  async function onsubmit(event) {
    event.preventDefault();
    const given = Object.fromEntries([...new FormData(event.target)].filter(([, value]) => value !== ""));
    const query = Object.fromEntries(Object.entries(given).filter(([name]) => !path.includes(`{${name}}`)));
    const url = new URL(address(path.slice(1).replace(/\{(\w+)\}/g, (_, name) => encodeURIComponent(given[name])), query), location);
    const response = await fetch(url).catch(() => null);
    const text = response ? await shown(response) : t("web.unreachable");
    fill(answer, el("div", { class: "row" }, response && badge(response.ok ? "ok" : "critical", String(response.status)), el("code", {}, url.href)),
      el("pre", {}, text.length > MOST_SHOWN ? `${text.slice(0, MOST_SHOWN)}…` : text));
  }

  const tools = method === "GET" && el("button", { class: "primary" }, t("api.try"));
  return el("form", { class: "route", "data-route": path, onsubmit },
    panel({ title: `${method} ${path}`, tools }, el("p", {}, translated(description)), fields, answer));
}

// A reply that is a file is saved, since its bytes are not text.
async function shown(response) {
  const name = /filename="(.+)"/.exec(response.headers.get("Content-Disposition") ?? "")?.[1];
  if (!name) return readable(await response.text());
  download(name, await response.blob(), response.headers.get("Content-Type"));
  return t("api.saved", { name });
}

function readable(text) {
  try {
    return JSON.stringify(JSON.parse(text), null, 2);
  } catch {
    return text;
  }
}
