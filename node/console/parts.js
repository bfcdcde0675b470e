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
export const link = (text, view, query) => element("a", { href: `#${view}?${new URLSearchParams(query)}` }, text);

export function table(headings, rows) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  return element("table", {}, row("th", headings), ...rows.map((cells) => row("td", cells)));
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

// Shows what `make` gives, or why it failed.
export async function fill(place, make) {
  show(place, ...(await make().catch((error) => [note(error.message, "bad")])));
}

export async function ask(path, query = {}, options = {}) {
  // Not relative to the document, whose address may have a password in it.
  const url = new URL(`api/${path}?${new URLSearchParams(query)}`, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS), ...options }).catch(() => {
    throw new Error("The member did not answer.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.headers.get("content-type") === "application/json" ? response.json() : response.text();
}

function scaled(number, units) {
  const step = Math.min(Math.floor(Math.log10(Math.max(number, 1)) / 3), units.length - 1);
  return `${Number((number / 1000 ** step).toPrecision(3))}${units[step]}`;
}

export const count = (number) => number?.toLocaleString("en") ?? "–";
export const bytes = (number) => scaled(number, [" B", " kB", " MB", " GB", " TB"]);
export const micros = (number) => scaled(number, [" µs", " ms", " s"]);
export const rate = (number) => scaled(number, ["/s", "k/s", "M/s"]);
