// The one module that talks to the server. Addresses are relative, so that pages work under a proxy's sub-path.
import { el, notice, prose, refill } from "xpulse/dom";
import { pick, t } from "xpulse/i18n";

const PAUSE_MS = 2000;
const PATIENCE_MS = 60_000;

// Its message is for the user. `answer` is the server's JSON, if it gave any.
export class ServerError extends Error {
  constructor(message, status = null, answer = null) {
    super(message);
    Object.assign(this, { name: "ServerError", status, answer });
  }
}

// Null parameters are left out.
export function address(path, params = {}) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value !== null && value !== undefined));
  return query.size ? `${path}?${query}` : path;
}

export const get = (path, params) => call(address(path, params), { signal: AbortSignal.timeout(PATIENCE_MS) });

// A string or a file goes as it is, and anything else as JSON.
export function send(method, path, body = null) {
  const isRaw = body === null || typeof body === "string" || body instanceof Blob;
  const headers = { "Content-Type": isRaw ? "application/octet-stream" : "application/json" };
  return call(path, { method, headers, body: isRaw ? body : JSON.stringify(body) });
}

async function call(url, options) {
  let response;
  try {
    response = await fetch(url, options);
  } catch {
    throw new ServerError(t("web.unreachable"));
  }
  const answer = await response.json().catch(() => null);
  if (response.ok && (answer || response.status === 204)) return answer;
  throw new ServerError(pick(answer?.message) || t("web.failed", response), response.status, answer);
}

// Where the address holds a mistyped name, it links to the same page with each name that the server suggests.
export function errorNotice(error) {
  const { name, near = [] } = error.answer?.params ?? {};
  const asked = Object.fromEntries(new URLSearchParams(location.search));
  const key = Object.keys(asked).find((one) => asked[one] === name);
  const links = key ? near.map((meant) => el("a", { class: "button", href: address("", { ...asked, [key]: meant }) }, meant)) : [];
  return notice("critical", el("div", { class: "row" }, el("span", {}, prose(error.message)), links));
}

// Calls `refresh` now, and again 2 s after each call ends, except in a hidden tab. Calls never overlap.
// Put `.element` on the page: it tells why a refresh failed. `.now()` refreshes at once; so does a "refresh" event.
export function poll(refresh, pauseMs = PAUSE_MS) {
  const element = el("div", { role: "status", hidden: true });
  let [timer, running, queued, count] = [null, null, null, 0];

  async function run() {
    clearTimeout(timer);
    try {
      await refresh();
      element.hidden = true;
    } catch (error) {
      if (!(error instanceof ServerError)) console.error(error);
      refill(element, errorNotice(error)).hidden = false;
    }
    running = null;
    document.body.dataset.refreshes = ++count;
    timer = setTimeout(() => document.hidden || now(), pauseMs);
  }

  function now() {
    if (!running) return (running = Promise.resolve().then(run));
    return (queued ??= running.then(() => { queued = null; return now(); }));
  }

  document.addEventListener("visibilitychange", () => document.hidden || now());
  window.addEventListener("refresh", now);
  return { element, now, first: now() };
}
