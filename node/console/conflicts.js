// Lists a catalog's conflicts, and lets a user who may write settle one.

import { here, link } from "./address.js";
import { paneTitle, when } from "./browser.js";
import { pager } from "./paging.js";
import { ask, button, card, code, counted, element, fill, forget, form, note, show, table } from "./parts.js";

const EVERY_MS = 1000;
const CLOSED = { conflict: undefined };

export function conflicts() {
  const [list, sides] = [element("div", { id: "conflicts" }), element("div", { id: "sides" })];
  const pane = element("aside", { hidden: true }, sides);

  function update(query, total) {
    const { name, conflict: id } = query;
    fill(list, [name, query.conflicts], EVERY_MS, async () => {
      const { ids, next } = await ask("conflicts", { name, after: query.conflicts });
      const row = ([id, losers]) => [link(code(id), here({ conflict: id, key: undefined }), "id"), losers];
      const rows = ids.length
        ? table(["Id", "Writes that lost"], ids.map(row))
        : note(query.conflicts ? "No more." : "None.");
      return [
        total() > 0 ? note(`${counted(total(), "conflict")} in all.`) : null,
        rows,
        pager(query, "conflicts", next),
      ];
    });
    pane.hidden = id === undefined;
    // It is never drawn again while it is open, since a merge may be half typed.
    if (pane.hidden) forget(sides);
    else
      fill(sides, [name, id], Number.POSITIVE_INFINITY, async () => [
        paneTitle(`Conflict of ${id}`, CLOSED),
        ...(await ask("conflict", { name, id }).then(
          (dispute) => choices(name, id, dispute),
          (error) => [note(error.message, "bad")],
        )),
      ]);
  }
  return { card: card("Conflicts", list), pane, update };
}

function choices(name, id, { tag, current, losers, may_write }) {
  const [outcome, editor] = [element("div", { role: "status" }), element("div")];
  async function settle(query, options) {
    const path = `../v1/catalogs/${encodeURIComponent(name)}/conflicts/${encodeURIComponent(id)}`;
    try {
      await ask(path, query, { ...options, headers: { ...options.headers, "if-match": `"${tag}"` } });
      location.assign(here(CLOSED));
    } catch (error) {
      const changed = "The record or its conflicts have changed meanwhile. Close this and open it again to see how.";
      show(outcome, note(error.status === 412 ? changed : error.message, "bad"));
    }
  }
  function edit({ text, content_type }) {
    const merge = element("textarea", { value: text, rows: 8, ariaLabel: "Merged record" });
    // A text area turns CRLF into LF.
    const body = () => (text.includes("\r\n") ? merge.value.replaceAll("\n", "\r\n") : merge.value);
    const save = () => settle({}, { method: "PUT", headers: { "content-type": content_type }, body: body() });
    editor.replaceChildren(form(save, merge, element("button", {}, "Save the merge")));
    merge.focus();
  }
  const side = (it, title, take) =>
    element(
      "div",
      { className: "side" },
      element("h3", {}, title),
      note([when(it), it.site && `at ${it.site}`].filter(Boolean).join(" ")),
      element("pre", {}, it.text ?? "(deleted)"),
      may_write ? button("Keep this", () => settle({ take }, { method: "DELETE" })) : null,
      may_write && it.content_type ? button("Edit a merge", () => edit(it)) : null,
    );
  return [
    element("div", { className: "row" }, side(current, "Current"), ...losers.map((it) => side(it, "Lost", it.tag))),
    may_write ? editor : note("Only a user who may write to this catalog can settle it."),
    outcome,
    ...losers.filter((it) => it.diff).flatMap(difference),
  ];
}

function difference(loser) {
  const line = (text) => element("span", { className: { "-": "bad", "+": "good" }[text[0]] ?? "" }, `${text}\n`);
  const lines = loser.diff.trimEnd().split("\n").slice(2);
  const title = `From the current record to the one of ${when(loser)}`;
  return [element("h3", {}, title), element("pre", { className: "diff" }, ...lines.map(line))];
}
