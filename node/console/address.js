// The page's address holds all that it shows, so that it can be bookmarked, shared and gone back to.

import { element } from "./parts.js";

export function address() {
  const [view, ...query] = location.hash.slice(1).split("?");
  return { view, query: Object.fromEntries(new URLSearchParams(query.join("?"))) };
}

// A parameter that is undefined is left out.
export function to(view, query) {
  return `#${view}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value !== undefined))}`;
}

// The present address, with some parameters changed.
export function here(changes) {
  const { view, query } = address();
  return to(view, { ...query, ...changes });
}

export const link = (text, href, className = "") => element("a", { href, className }, text);

// An input that shows a parameter, also after the browser's Back, and keeps what is typed until that changes.
export function field(name, label) {
  const input = element("input", { type: "search", placeholder: label, ariaLabel: label });
  let shown;
  const follow = (query) => {
    if (query[name] !== shown) input.value = query[name] ?? "";
    shown = query[name];
  };
  return { input, follow, typed: () => ({ [name]: input.value || undefined }) };
}
