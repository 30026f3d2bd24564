// Builds elements. A string child is always text, never HTML.

// `el("a", {href, class: "x", onclick}, "text")`. Null and false attributes and children are left out.
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (value === null || value === undefined || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

// As `fill`, but keeps every element that has not changed, so that a live page keeps focus and selection.
// A kept element keeps its old listeners: whatever they depend on must show in its attributes, other than style and title.
export function refill(element, ...children) {
  patch(element, fill(document.createDocumentFragment(), children));
  return element;
}

function patch(shown, wanted) {
  const olds = [...shown.childNodes];
  const news = [...wanted.childNodes];
  news.forEach((next, index) => {
    const old = olds[index];
    if (!old) shown.append(next);
    else if (old.isEqualNode(next)) return;
    else if (old.nodeType === Node.ELEMENT_NODE && old.tagName === next.tagName && takeLooks(old, next)) patch(old, next);
    else old.replaceWith(next);
  });
  olds.slice(news.length).forEach((old) => old.remove());
}

// A link that only moves or changes its tint is still the same link. Returns whether the two are then alike.
function takeLooks(old, next) {
  for (const name of ["style", "title"]) {
    const value = next.getAttribute(name);
    if (value !== null && value !== old.getAttribute(name)) old.setAttribute(name, value);
  }
  return old.cloneNode().isEqualNode(next.cloneNode());
}

// A titled box. `heading` is a title, or `{title, note, tools}`.
export function panel(heading, ...children) {
  const { title, note, tools } = typeof heading === "string" ? { title: heading } : (heading ?? {});
  const header = title && el("header", {},
    el("h2", {}, title), note && el("span", { class: "muted" }, note), tools && el("div", { class: "tools" }, tools));
  return el("section", { class: "panel" }, header, children);
}

// One figure. Put several in `el("div", {class: "stats"})`. A tone is ok, info, warning or critical.
export function stat(label, value, { note, tone } = {}) {
  return el("div", { class: `stat ${tone ?? ""}` },
    el("span", { class: "label" }, label), el("strong", {}, value), note && el("span", { class: "muted" }, note));
}

export const MARKS = { ok: "✓", info: "i", warning: "▲", critical: "✕", neutral: "?" };

// State shows by shape and text as well as by colour.
export function badge(tone, text) {
  return el("span", { class: `badge ${tone}` }, el("span", { "aria-hidden": "true" }, MARKS[tone]), text);
}

export const notice = (tone, ...children) => el("div", { class: `notice ${tone}` }, children);

// Text in which `this` is a command or a name.
export function prose(text) {
  const parts = text.split("`");
  return parts.length % 2 ? parts.map((part, index) => (index % 2 ? el("code", {}, part) : part)) : text;
}

// Buttons of which one is pressed. `options` is a list of [value, label].
export function choice(options, chosen, onChoose, label) {
  const group = el("div", { class: "choice", role: "group", "aria-label": label });
  group.show = (value) => {
    [...group.children].forEach((button, index) => button.setAttribute("aria-pressed", options[index][0] === value));
  };
  fill(group, options.map(([value, text]) => el("button", {
    type: "button", "data-value": value, onclick: () => { group.show(value); onChoose(value); },
  }, text)));
  group.show(chosen);
  return group;
}

export function download(name, content, type = "text/plain") {
  const address = URL.createObjectURL(new Blob([content], { type }));
  el("a", { href: address, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}
