import { link, to } from "./address.js";
import { browser } from "./browser.js";
import { conflicts } from "./conflicts.js";
import { ask, card, code, count, element, fill, nameOf, note, pill, show, table } from "./parts.js";

export function catalogs(page) {
  const [names, title] = [element("div", { className: "legend" }), element("h2")];
  const [merge, missing] = [element("div", { id: "merge" }), element("div", { id: "missing" })];
  const [disputes, records] = [conflicts(), browser()];
  const chosen = [
    element("section", {}, title, merge),
    element("div", { className: "row" }, card("Missing ids", missing), disputes.card),
    records.card,
  ];
  page.append(card("Catalogs", names), ...chosen, disputes.pane, records.pane);
  let own;
  return ({ status, query }) => {
    const { name } = query;
    fill(names, name, 0, async () => {
      const links = (await ask("catalogs")).map((it) => link(it, to("catalogs", { name: it })));
      if (name === undefined && links.length && page.isConnected) location.replace(links[0].href);
      return links.length ? links : [note("None yet. `filbert catalog import` makes one.")];
    });
    for (const part of chosen) part.hidden = name === undefined;
    if (name === undefined) return;
    show(title, `Members that keep ${name}`);
    fill(merge, name, 0, async () => {
      const keepers = await ask("catalog", { name });
      own = keepers.find((it) => it.id === status.member)?.status;
      show(missing, ...missingIds(keepers));
      return [keeperTable(keepers)];
    });
    disputes.update(query, () => own?.conflicts);
    records.update("catalog", query);
  };
}

function keeperTable(keepers) {
  const state = (status) => {
    if (!status) return pill("out of reach", "bad");
    if (status.unknown && !status.filling) return pill("no such catalog", "quiet");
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
  const row = (keeper) => [nameOf(keeper), state(keeper.status), ...figures.map((it) => count(keeper.status?.[it]))];
  const headings = [
    "Member",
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
      element("span", { className: "id" }, code(id)),
      address,
      status.unreachable.includes(id) ? "no keeper in reach has it" : "wanted",
    ]);
  });
  return [rows.length ? table(["Id", "Missing at", ""], rows) : note("No keeper in reach knows of any.")];
}
