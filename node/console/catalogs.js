import { ask, card, code, count, element, fill, link, note, pill, table } from "./parts.js";
import { browser } from "./structures.js";

export function catalogs(page, { name }) {
  const [names, merge] = [element("div", { className: "legend" }), element("div", { id: "merge" })];
  const [missing, conflicts] = [element("div", { id: "missing" }), element("div", { id: "conflicts" })];
  page.append(card("Catalogs", names));
  if (name !== undefined) {
    const troubles = element("div", { className: "row" }, card("Missing ids", missing), card("Conflicts", conflicts));
    page.append(card(`Keepers of ${name}`, merge), troubles, browser("catalog", name));
  }
  return async () => {
    await fill(names, async () => {
      const links = (await ask("catalogs")).map((it) => link(it, "catalogs", { name: it }));
      if (name === undefined && links.length && page.isConnected) location.replace(links[0].href);
      return links.length ? links : [note("None yet. `filbert catalog import` makes one.")];
    });
    if (name === undefined) return;
    const asked = ask("catalog", { name });
    await Promise.all([
      fill(merge, async () => [keeperTable((await asked).keepers)]),
      fill(missing, async () => missingIds((await asked).keepers)),
      fill(conflicts, async () => losers((await asked).conflicts)),
    ]);
  };
}

function keeperTable(keepers) {
  const state = (status) => {
    if (!status) return pill("out of reach", "bad");
    if (status.converged) return pill("converged", "good");
    if (status.missing === 0) return pill("merging", "warn");
    const value = status.records;
    return element(
      "span",
      {},
      pill("healing", "warn"),
      " ",
      element("progress", { value, max: value + status.missing }),
    );
  };
  const figures = ["records", "missing", "healed", "heal_puts", "conflicts", "tombstones", "damaged"];
  const row = ({ address, status }) => [address, state(status), ...figures.map((it) => count(status?.[it]))];
  const headings = [
    "Keeper",
    "State",
    "Records",
    "Missing",
    "Healed",
    "Heal puts",
    "Conflicts",
    "Tombstones",
    "Damaged",
  ];
  return table(headings, keepers.sort((a, b) => a.address.localeCompare(b.address)).map(row));
}

function missingIds(keepers) {
  const rows = keepers.flatMap(({ address, status }) => {
    const ids = new Set([...(status?.unreachable ?? []), ...(status?.some_missing ?? [])]);
    return [...ids].map((id) => [
      code(id),
      address,
      status.unreachable.includes(id) ? "no keeper in reach has it" : "wanted",
    ]);
  });
  return [rows.length ? table(["Id", "Missing at", ""], rows) : note("No keeper in reach knows of any.")];
}

function losers(conflicts) {
  if (conflicts.length === 0) return [note("None.")];
  const rows = conflicts.map(({ key, value }) => [code(key), code(value ?? "(deleted)")]);
  return [table(["Id", "Record that lost"], rows), note("`filbert catalog resolve` takes one off this list.")];
}
