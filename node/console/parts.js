// What every view is made of. Strings only ever become text nodes, so stored text stays text.

const PATIENCE_MS = 6000;
const COLOURS = ["#3b7fc4", "#d98a2b", "#4f9d69", "#9467bd", "#c9577f", "#2aa6a6", "#8c6d46", "#8f9a27"];

export function element(tag, { style, ...properties } = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  Object.assign(made.style, style);
  made.append(...children.filter((child) => child != null));
  return made;
}

export const code = (text) => element("code", {}, text);
export const note = (text, className = "quiet") => element("p", { className }, text);
export const pill = (text, tone) => element("span", { className: `pill ${tone}` }, text);
export const swatch = (background) => element("span", { className: "swatch", style: { background } });
export const card = (title, ...children) => element("section", {}, element("h2", {}, title), ...children);
export const colour = (index) => COLOURS[index % COLOURS.length];
export const button = (text, onclick) => element("button", { type: "button", onclick }, text);
export const nameOf = (member) => member.name ?? member.address;

// On a narrow screen each row becomes a block, whose cells show their own headings.
export function table(headings, rows) {
  const head = element("tr", {}, ...headings.map((text) => element("th", {}, text)));
  return element("table", {}, head, ...rows.map((cells) => tableRow(headings, cells)));
}

export function tableRow(headings, cells) {
  const cell = (content, at) => {
    const made = element("td", {}, content);
    made.dataset.heading = headings[at];
    return made;
  };
  return element("tr", {}, ...cells.map(cell));
}

export function form(submit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  return element("form", { onsubmit }, ...children);
}

// Leaves what has not changed alone, so that a refresh takes away no selection or focus.
export function show(place, ...children) {
  const fresh = place.cloneNode();
  fresh.append(...children.filter((child) => child != null));
  if (!fresh.isEqualNode(place)) place.replaceChildren(...fresh.childNodes);
}

const fillings = new WeakMap();

// Shows what `make` gives, or why it failed. `subject` says what that is about. When it changes, what was shown goes at
// once, and a late answer about it is dropped. Otherwise `make` runs again only once its last answer is `everyMs` old.
export async function fill(place, subject, everyMs, make) {
  const [last, own] = [fillings.get(place), { subject: JSON.stringify([subject]), due: Number.POSITIVE_INFINITY }];
  if (last?.subject !== own.subject) show(place, note("Loading…"));
  else if (performance.now() < last.due) return;
  fillings.set(place, own);
  const children = await make().catch((error) => [note(error.message, "bad")]);
  own.due = performance.now() + everyMs;
  if (fillings.get(place) === own) show(place, ...children);
}

// Makes the next `fill` ask again.
export const forget = (place) => fillings.delete(place);

export async function ask(path, query = {}, options = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  // Not relative to the document, whose address may have a password in it.
  const url = new URL(`api/${path}?${new URLSearchParams(given)}`, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS), ...options }).catch(() => {
    throw new Error("The member did not answer.");
  });
  if (!response.ok) throw Object.assign(new Error((await response.text()).trim()), { status: response.status });
  return response.json();
}

export const withJson = (method, body) => ({
  method,
  headers: { "content-type": "application/json" },
  body: JSON.stringify(body),
});

export function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function scaled(number, units) {
  const step = Math.min(Math.floor(Math.log10(Math.max(number, 1)) / 3), units.length - 1);
  return `${Number((number / 1000 ** step).toPrecision(3))}${units[step]}`;
}

export const count = (number) => number?.toLocaleString("en") ?? "–";
export const bytes = (number) => scaled(number, [" B", " kB", " MB", " GB", " TB"]);
export const micros = (number) => scaled(number, [" µs", " ms", " s"]);
export const rate = (number) => scaled(number, ["/s", "k/s", "M/s"]);
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
