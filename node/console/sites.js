// Where the catalogs are kept: this cluster's members, the other clusters that it shares with, and how far each is behind.

import { ask, card, counted, element, fill, nameOf, note, pill, shape, table } from "./parts.js";

const EVERY_MS = 2000;
const [WIDTH, BOX, BOX_HEIGHT, STEP] = [720, 220, 40, 52];
const ARROWS = { both: "both ways", push: "to it", pull: "from it" };

export function sites(page) {
  const all = element("div", { id: "sites", className: "stack" });
  page.append(all);
  return ({ status }) =>
    fill(all, null, EVERY_MS, async () => {
      const { keepers, remotes, now, unlisted_catalogs } = await ask("sites");
      const members = [...status.members, ...status.absent].map((it) => member(it, keepers, status));
      const others = remotes.map((it) => remote(it, now));
      const row = ({ name, detail, state, tone }) => [name, detail, pill(state, tone)];
      const unlisted = unlisted_catalogs
        ? note(`${counted(unlisted_catalogs, "more catalog")} are not counted.`)
        : null;
      return [
        element(
          "section",
          { className: "wide" },
          element("h2", {}, "Map"),
          picture(status.cluster_name, members, others),
        ),
        card("Members", table(["Name", "Zone", "Its catalogs"], members.map(row)), unlisted),
        card(
          "Remotes",
          others.length
            ? table(["Name", "Shares", "State"], others.map(row))
            : note("None. `filbert remote add` shares a catalog with another cluster."),
          ...remotes.filter((it) => it.trouble).map((it) => note(`${it.name}: ${it.trouble}`, "warn")),
        ),
      ];
    });
}

function member(it, keepers, { members, connected }) {
  const copies = Object.values(keepers).flatMap((all) => all.filter((keeper) => keeper.id === it.id));
  const sum = (figure) => copies.reduce((total, copy) => total + copy.status[figure], 0);
  const place = (state, tone) => ({ name: nameOf(it), detail: it.zone ?? "–", state, tone });
  if (copies.some((copy) => !copy.status) || (connected && !copies.length && !members.includes(it)))
    return place("out of reach", "bad");
  if (copies.length === 0) return place("keeps none", "quiet");
  if (sum("missing") > 0) return place(`${counted(sum("missing"), "record")} behind`, "warn");
  if (sum("unshared") > 0) return place(`${counted(sum("unshared"), "write")} not shared`, "warn");
  return copies.every((copy) => copy.status.converged) ? place("in step", "good") : place("merging", "warn");
}

function remote({ name, catalog, direction, in_step, last_in_step, speaker }, now) {
  const behind = last_in_step === null ? "never in step" : `${span(now - last_in_step)} behind`;
  const tone = (in_step && "good") || (speaker ? "warn" : "bad");
  return { name, detail: `${catalog}, ${ARROWS[direction]}`, state: in_step ? "in step" : behind, tone };
}

function span(milliseconds) {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

// The members are on the left of their cluster, and the remotes on its right.
function picture(cluster, members, remotes) {
  const height = STEP * Math.max(members.length, remotes.length, 1);
  const short = (text) => (text.length > 30 ? `${text.slice(0, 29)}…` : text);
  const column = (places, left, edge) =>
    places.map(({ name, state, tone }, at) => {
      const middle = height / 2 + STEP * (at - (places.length - 1) / 2);
      return shape(
        "g",
        { class: tone },
        shape("line", { x1: edge, y1: middle, x2: WIDTH / 2, y2: height / 2 }),
        shape("rect", { x: left, y: middle - BOX_HEIGHT / 2, width: BOX, height: BOX_HEIGHT, rx: 6 }),
        shape("text", { x: left + 10, y: middle - 3, class: "name" }, short(name)),
        shape("text", { x: left + 10, y: middle + 13 }, state),
      );
    });
  return shape(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${height}`, role: "img", "aria-label": "The tables below, as a map", class: "map" },
    ...column(members, 1, BOX + 1),
    ...column(remotes, WIDTH - BOX - 1, WIDTH - BOX - 1),
    shape("rect", { x: WIDTH / 2 - 60, y: height / 2 - 16, width: 120, height: 32, rx: 16 }),
    shape("text", { x: WIDTH / 2, y: height / 2 + 4, "text-anchor": "middle", class: "name" }, cluster.slice(0, 16)),
  );
}
