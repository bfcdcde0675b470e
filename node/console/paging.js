// Links to the pages before and after. A member can only page forward, so the address keeps the way back.

import { here, link } from "./address.js";
import { element } from "./parts.js";

// Beyond this many pages, the way back leads to the first.
const MOST_KEPT = 20;

// `name` is the parameter that says where the page begins.
export function pager(query, name, next) {
  const [after, trail] = [query[name], `${name}-back`];
  const earlier = new URLSearchParams(query[trail]).getAll("at");
  const page = (begin, before) => {
    const kept = new URLSearchParams(before.slice(-MOST_KEPT).map((at) => ["at", at]));
    return here({ [name]: begin, [trail]: String(kept) || undefined });
  };
  return element(
    "p",
    { className: "legend" },
    after === undefined ? null : link("First", page(undefined, [])),
    after === undefined ? null : link("Previous", page(earlier.at(-1), earlier.slice(0, -1))),
    next === null ? null : link("Next", page(next, after === undefined ? [] : [...earlier, after])),
  );
}

export const firstPage = (name) => ({ [name]: undefined, [`${name}-back`]: undefined });
