import { ask, card, code, count, element, fill, form, link, note, table } from "./parts.js";

const KEYED = ["map", "multimap", "catalog"];
const BROWSABLE = [...KEYED, "set", "list", "queue"];
const KEY_TYPES = ["text", "i32", "i64", "f64", "bool", "json"];
const MOST_LISTED = 500;
// Sizes take a request to every partition.
const LIST_EVERY_MS = 5000;

export function structures(page, { kind, name }) {
  const list = element("div", { id: "structures" });
  const chosen = BROWSABLE.includes(kind)
    ? browser(kind, name)
    : card("Keys", note("Choose a structure to look into it."));
  page.append(element("div", { className: "split" }, card("Structures", list), chosen));
  let listed = Number.NEGATIVE_INFINITY;
  return async () => {
    if (performance.now() - listed < LIST_EVERY_MS) return;
    listed = performance.now();
    await fill(list, async () => listing(await ask("structures")));
  };
}

function listing(all) {
  if (all.length === 0) return [note("None yet. Each exists from its first write.")];
  const row = ({ kind, name, size }) => [
    BROWSABLE.includes(kind) ? link(name, "structures", { kind, name }) : name,
    kind,
    count(size),
  ];
  const rest = all.length > MOST_LISTED ? note(`And ${count(all.length - MOST_LISTED)} more.`) : null;
  return [table(["Name", "Kind", "Size"], all.slice(0, MOST_LISTED).map(row)), rest];
}

export function browser(kind, name) {
  const [value, entries] = [element("pre", { id: "value" }), element("div", { id: "entries" })];
  const key = element("input", { placeholder: kind === "catalog" ? "Id" : "Key", ariaLabel: "Key" });
  const type = element("select", { ariaLabel: "Type of key" }, ...KEY_TYPES.map((it) => element("option", {}, it)));
  const look = (key, key_type) => fill(value, async () => [await ask("entry", { kind, name, key, key_type })]);

  const row = (entry) => {
    const onclick = () => look(entry.key, entry.key_type);
    const shown = KEYED.includes(kind)
      ? element("button", { className: "link", onclick }, code(entry.key))
      : code(entry.key);
    return [shown, code(entry.value ?? "")];
  };
  const turn = (after) =>
    fill(entries, async () => {
      const page = await ask("entries", { kind, name, ...(after === undefined ? {} : { after }) });
      const next =
        page.next === null ? null : element("button", { id: "next", onclick: () => turn(page.next) }, "Next");
      const first = after === undefined ? null : element("button", { onclick: () => turn() }, "First");
      const headings = kind === "set" ? ["Item", ""] : ["Key", "Value"];
      const rows = page.entries.length ? table(headings, page.entries.map(row)) : note(after ? "No more." : "Empty.");
      return [rows, element("p", {}, first, " ", next)];
    });
  if (kind !== "multimap") turn();

  const search = form(
    () => look(key.value, type.value),
    key,
    kind === "catalog" ? null : type,
    element("button", {}, "Look up"),
  );
  return card(`${kind} ${name}`, KEYED.includes(kind) ? search : null, value, entries);
}
