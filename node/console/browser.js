// Pages through one structure or catalog, searches it, and opens an entry in a pane that stays in view.

import { field, here, link } from "./address.js";
import { firstPage, pager } from "./paging.js";
import { ask, code, counted, element, fill, forget, form, note, show, table } from "./parts.js";

const KEYED = ["map", "multimap", "catalog"];
export const BROWSABLE = [...KEYED, "set", "list", "queue"];
const KEY_TYPES = ["text", "i32", "i64", "f64", "bool", "json"];
const EVERY_MS = 2000;
// A search may read the whole structure.
const SEARCH_EVERY_MS = 60_000;

export function browser() {
  const [title, entries, value] = [element("h2"), element("div", { id: "entries" }), element("div", { id: "value" })];
  const pane = element("aside", { hidden: true }, value);
  const [find, where] = [field("find", "Find"), field("where", "Where, such as year > 2020")];
  const search = form(
    () => {
      forget(entries);
      location.assign(here({ ...find.typed(), ...where.typed(), ...firstPage("after") }));
    },
    find.input,
    where.input,
    element("button", {}, "Search"),
  );
  const key = element("input", { placeholder: "Key", ariaLabel: "Key" });
  const type = element("select", { ariaLabel: "Type of key" }, ...KEY_TYPES.map((it) => element("option", {}, it)));
  const lookUp = form(
    () => location.assign(here({ key: key.value, type: type.value, conflict: undefined })),
    key,
    type,
    element("button", {}, "Look up"),
  );

  function update(kind, query) {
    const { name, after } = query;
    const isChosen = BROWSABLE.includes(kind) && name !== undefined;
    show(title, isChosen ? `${kind} ${name}` : "Entries");
    search.hidden = !isChosen || ["multimap", "queue"].includes(kind);
    lookUp.hidden = !isChosen || !KEYED.includes(kind);
    where.input.hidden = !["map", "catalog"].includes(kind);
    type.hidden = kind === "catalog";
    find.input.placeholder = { catalog: "Id begins with", map: "Key contains" }[kind] ?? "Item contains";
    for (const it of [find, where]) it.follow(query);

    const isSearch = Boolean(query.find || query.where);
    const wanted = { kind, name, after, find: query.find, where: query.where };
    fill(entries, wanted, isSearch ? SEARCH_EVERY_MS : EVERY_MS, async () => {
      if (!isChosen) return [note("Choose a name to look into it.")];
      if (kind === "multimap") return [note("A multimap is read by key.")];
      return rows(kind, await ask("entries", wanted), query, isSearch);
    });
    pane.hidden = !isChosen || query.key === undefined;
    const entry = { kind, name, key: query.key, key_type: query.type };
    if (!pane.hidden) fill(value, entry, EVERY_MS, () => whole(entry));
  }
  return { card: element("section", {}, title, search, lookUp, entries), pane, update };
}

function rows(kind, { entries, next, lost }, query, isSearch) {
  const row = ({ key, key_type, handle, value }) => [
    element(
      "span",
      {},
      link(code(key), here({ key: handle, type: undefined, conflict: undefined }), "id"),
      key_type && element("span", { className: "quiet" }, ` ${key_type}`),
    ),
    ...(kind === "set" ? [] : [code(value ?? "")]),
  ];
  const headings = { set: ["Item"], list: ["Index", "Item"], queue: ["Place", "Item"], catalog: ["Id", "Record"] };
  const nothing = isSearch ? `Nothing found${next === null ? "" : " so far"}.` : query.after ? "No more." : "Empty.";
  return [
    lost > 0 ? note(`The entries of ${counted(lost, "lost partition")} are left out.`, "bad") : null,
    entries.length ? table(headings[kind] ?? ["Key", "Value"], entries.map(row)) : note(nothing),
    pager(query, "after", next),
  ];
}

async function whole(entry) {
  const [{ key, values, failure }, history] = await Promise.all([
    ask("entry", entry).catch((failure) => ({
      key: entry.key_type || entry.kind === "catalog" ? entry.key : "",
      failure,
    })),
    entry.kind === "catalog" ? versions(entry) : [],
  ]);
  return [
    paneTitle(key, { key: undefined, type: undefined }),
    ...(failure ? [note(failure.message, "bad")] : values.map((value) => element("pre", {}, value))),
    ...history,
  ];
}

export function paneTitle(text, closed) {
  return element("div", { className: "title" }, element("h2", {}, text), link("Close", here(closed)));
}

async function versions({ name, key }) {
  const { versions, has_more } = await ask("versions", { name, id: key });
  if (versions.length === 0) return [];
  const row = (it) => [when(it), it.site ?? "–", code(it.text ?? "(deleted)")];
  const rest = has_more ? note("`filbert catalog history` shows the older ones.") : null;
  return [element("h3", {}, "History"), table(["Written", "At", "Record"], versions.map(row)), rest];
}

export function when({ written, version }) {
  if (written) return new Date(written).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" });
  return version === null ? "–" : `version ${version}`;
}
