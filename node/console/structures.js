import { field, here, link, to } from "./address.js";
import { BROWSABLE, browser } from "./browser.js";
import { ask, card, count, element, fill, form, note, table } from "./parts.js";

// Sizes take a request to every partition.
const LIST_EVERY_MS = 5000;

export function structures(page) {
  const [list, names, chosen] = [element("div", { id: "structures" }), field("names", "Find a name"), browser()];
  const search = form(() => location.assign(here(names.typed())), names.input, element("button", {}, "Find"));
  page.append(element("div", { className: "split" }, card("Structures", search, list), chosen.card), chosen.pane);
  return ({ status, query }) => {
    names.follow(query);
    chosen.update(query.kind, query);
    fill(list, query.names, LIST_EVERY_MS, async () => [
      ...listing(await ask("structures", { find: query.names }), query),
      status.partitions.lost > 0
        ? note("Partitions are lost, so sizes are unknown, and a name may be missing.", "bad")
        : null,
    ]);
  };
}

function listing({ listed, unlisted }, { names }) {
  if (listed.length === 0) return [note(names ? "No name has that." : "None yet. Each exists from its first write.")];
  const row = ({ kind, name, size }) => [
    BROWSABLE.includes(kind) ? link(name, to("structures", { names, kind, name }), "id") : name,
    kind,
    count(size),
  ];
  return [table(["Name", "Kind", "Size"], listed.map(row)), unlisted ? note(`And ${count(unlisted)} more.`) : null];
}
