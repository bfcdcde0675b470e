// A statement is never taken from the address, or a link could make its reader write.

import { ask, button, card, code, counted, element, fill, form, note, table, withJson } from "./parts.js";

export function sql(page) {
  const text = element("textarea", { rows: 5, ariaLabel: "Statement", spellcheck: false, required: true });
  text.placeholder = "SELECT * FROM information_schema.tables";
  const result = element("div", { id: "result" });
  let running;
  let runs = 0;

  function run() {
    running?.abort();
    running = new AbortController();
    const { signal } = running;
    fill(result, ++runs, 0, () =>
      ask("sql", {}, { ...withJson("POST", { text: text.value }), signal }).then(outcome, (error) => [
        note(signal.aborted ? "Stopped. A write keeps what it had written." : error.message, "bad"),
      ]),
    );
  }
  text.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) text.form.requestSubmit();
  };
  const stop = button("Stop", () => running?.abort());
  page.append(card("SQL", form(run, text, element("button", { title: "Ctrl+Enter" }, "Run"), stop), result));
  return () => {};
}

function outcome({ changed, columns, rows, is_cut }) {
  if (changed !== null) return [note(`${counted(changed, "row")} changed.`, "good")];
  const cell = (text) => (text === null ? element("span", { className: "quiet" }, "NULL") : code(text));
  const size = counted(rows.length, "row");
  return [
    note(is_cut ? `The first ${size}. \`filbert sql\` gives them all.` : `${size}.`),
    table(
      columns,
      rows.map((row) => row.map(cell)),
    ),
  ];
}
