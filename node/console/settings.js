// Each row lives as long as its setting, so that a refresh never takes away what is being typed.

import { ask, button, card, code, element, fill, form, note, show, table, tableRow, withJson } from "./parts.js";

const MARKDOWN_LINK = /\[(.*?)\]\(.*?\)/g;
const HEADINGS = ["Key", "Value at this member", "From", "Meaning"];
const EVERY_MS = 2000;

export function settings(page) {
  const [outcome, head, trouble] = [element("div", { id: "outcome", role: "status" }), element("div"), element("div")];
  const find = element("input", { type: "search", placeholder: "Find a setting", ariaLabel: "Find a setting" });
  const [list, rows] = [table(HEADINGS, []), new Map()];
  page.append(card("Settings", outcome, head, form(filter, find), trouble, element("div", { id: "settings" }, list)));
  find.oninput = filter;
  let isAdmin;
  let changes = 0;

  function filter() {
    for (const { line } of rows.values())
      line.hidden = !line.textContent.toLowerCase().includes(find.value.toLowerCase());
  }

  function draw(all) {
    for (const [key, { line }] of rows) {
      if (all.some((it) => it.key === key)) continue;
      line.remove();
      rows.delete(key);
    }
    let before = list.firstChild;
    for (const setting of all) {
      if (!rows.has(setting.key)) rows.set(setting.key, row(setting, isAdmin && setting.live ? change : null));
      const { line, update } = rows.get(setting.key);
      update(setting);
      if (!line.isConnected) before.after(line);
      before = line;
    }
    filter();
  }

  async function change(key, value) {
    try {
      const all = await ask("settings", {}, withJson("PATCH", { [key]: value }));
      changes++;
      draw(all);
      const now = all.find((it) => it.key === key);
      const isOverruled = value !== null && now !== undefined && now.source !== "cluster";
      const done = `${key} is ${value ?? "unset"} for the cluster.`;
      show(outcome, isOverruled ? note(`${done} This member keeps its own ${now.value}.`, "warn") : note(done, "good"));
    } catch (error) {
      show(outcome, note(error.message, "bad"));
    }
    rows.get(key)?.reset();
  }

  return ({ user }) => {
    if (isAdmin === undefined) head.append(user.is_admin ? adder(change) : note("Only an admin can change these."));
    isAdmin = user.is_admin;
    fill(trouble, null, EVERY_MS, async () => {
      const [asked, all] = [changes, await ask("settings")];
      if (asked === changes) draw(all);
      return [];
    });
  };
}

// Without `change` it only shows the value.
function row({ key, expected, about }, change) {
  const [input, value, from] = [element("input", { title: expected, ariaLabel: key }), code(""), element("span")];
  const unset = button("Unset", () => change(key, null));
  const editor = form(() => change(key, input.value), input, element("button", {}, "Set"), unset);
  const meaning = element("span", { className: "quiet" }, about.replace(MARKDOWN_LINK, "$1"));
  // An input follows its default only until something is typed in it, and again after a reset.
  const update = (setting) => {
    if (input.value === input.defaultValue && input.value !== setting.value) editor.reset();
    input.defaultValue = setting.value;
    unset.hidden = setting.source !== "cluster";
    show(value, setting.value);
    show(from, setting.live ? setting.source : `${setting.source}; needs a restart`);
  };
  return {
    line: tableRow(HEADINGS, [code(key), change ? editor : value, from, meaning]),
    update,
    reset: () => editor.reset(),
  };
}

function adder(change) {
  const key = element("input", {
    placeholder: "Another key, such as structure.carts.ttl",
    ariaLabel: "Key",
    required: true,
  });
  const value = element("input", { placeholder: "Value", ariaLabel: "Value", required: true });
  return form(() => change(key.value.trim(), value.value), key, value, element("button", {}, "Set"));
}
