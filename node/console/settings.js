import { ask, card, code, element, fill, form, note, show, table } from "./parts.js";

const MARKDOWN_LINK = /\[(.*?)\]\(.*?\)/g;

export function settings(page) {
  const [outcome, list] = [element("div", { id: "outcome", role: "status" }), element("div", { id: "settings" })];
  page.append(card("Settings", outcome, list));

  // Only after a change, so that nothing is redrawn under someone who is typing.
  const draw = () =>
    fill(list, async () => {
      const [all, isAdmin] = await Promise.all([ask("settings"), ask("admin")]);
      const row = (it) => [
        code(it.key),
        isAdmin && it.live ? editor(it, change) : code(it.value),
        it.live ? it.source : `${it.source}; needs a restart`,
        element("span", { className: "quiet" }, it.about.replace(MARKDOWN_LINK, "$1")),
      ];
      const head = isAdmin ? adder(change) : note("Only an admin can change these.");
      return [head, table(["Key", "Value at this member", "From", ""], all.map(row))];
    });

  async function change(key, value) {
    const body = JSON.stringify({ [key]: value });
    try {
      await ask("settings", {}, { method: "PATCH", headers: { "content-type": "application/json" }, body });
      await draw();
      show(
        outcome,
        note(value === null ? `${key} is unset for the cluster.` : `${key} is ${value} for the cluster.`, "good"),
      );
    } catch (error) {
      show(outcome, note(error.message, "bad"));
    }
    outcome.scrollIntoView({ block: "nearest" });
  }

  draw();
  return async () => {};
}

function editor({ key, value, source, expected }, change) {
  const input = element("input", { name: key, defaultValue: value, title: expected, ariaLabel: key });
  const unset = element("button", { type: "button", onclick: () => change(key, null) }, "Unset");
  return form(() => change(key, input.value), input, element("button", {}, "Set"), source === "cluster" ? unset : null);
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
