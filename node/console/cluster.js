import { chart } from "./chart.js";
import {
  ask,
  bytes,
  card,
  code,
  colour,
  element,
  fill,
  micros,
  note,
  pill,
  rate,
  show,
  swatch,
  table,
} from "./parts.js";

export function cluster(page) {
  const [members, pictures, charts] = [
    element("section", { id: "members" }),
    element("div", { className: "row" }),
    element("div", { className: "row" }),
  ];
  page.append(members, pictures, charts);
  return ({ status }) => {
    const everyone = [...status.members, ...status.absent, ...status.gone].sort((a, b) =>
      a.address.localeCompare(b.address),
    );
    const known = new Map(everyone.map((member, index) => [member.id, { ...member, colour: colour(index) }]));
    const warnings = status.warnings.map((warning) => note(warning, "warn"));
    show(members, element("h2", {}, "Members"), memberTable(known, status), ...warnings);
    fill(pictures, null, 0, async () => partitionCards(await ask("partitions"), known));
    fill(charts, null, 0, async () => chartCards(await ask("history"), status.memory));
  };
}

function memberTable(known, { members, gone, connected }) {
  const state = ({ id, leaving, awaited }) => {
    if (!connected) return pill("unknown", "quiet");
    if (members.some((live) => live.id === id)) return leaving ? pill("leaving", "warn") : pill("live", "good");
    if (gone.some((it) => it.id === id)) return pill("gone", "bad");
    return awaited ? pill("awaited", "warn") : pill("absent", "bad");
  };
  const row = (member) => [
    element("span", {}, swatch(member.colour), member.address, member.name && ` (${member.name})`),
    code(member.id),
    state(member),
    (member.leader && "leader") || (member.voter && "voter") || "learner",
    member.zone ?? "–",
    member.release,
    member.primaries,
    member.backups,
    member.pending,
  ];
  const headings = ["Address", "Id", "State", "Role", "Zone", "Release", "Primaries", "Backups", "Pending"];
  return table(headings, [...known.values()].map(row));
}

function partitionCards(partitions, known) {
  const addresses = (ids) => ids.map((id) => known.get(id)?.address ?? id).join(", ") || "none";
  const operations = ({ load }) => load?.operations ?? 0;
  const hottest = partitions.reduce((one, other) => (operations(other) > operations(one) ? other : one), {});
  const total = partitions.reduce((sum, it) => sum + operations(it), 0);
  // An even load is only warm.
  const full = Math.max(operations(hottest), (10 * total) / partitions.length, 1);
  const heat = (it) => `color-mix(in srgb, #c8401c ${100 * Math.sqrt(operations(it) / full)}%, var(--line))`;
  const picture = (id, paint) => {
    const cell = (it) => {
      const title = [
        `Partition ${it.partition}${it.lost ? ", lost" : ""}`,
        `primary: ${addresses(it.primary ? [it.primary] : [])}`,
        `backups: ${addresses(it.backups)}`,
        ...(it.pending.length ? [`being copied to: ${addresses(it.pending)}`] : []),
        ...(it.load ? [`${rate(it.load.operations)}, ${bytes(it.load.memory)}`] : []),
      ].join("\n");
      const className = (it.lost && "lost") || (it.moving && "moving") || "";
      return element("div", { title, className, style: it.primary ? { background: paint(it) } : {} });
    };
    return element("div", { id, className: "partitions" }, ...partitions.map(cell));
  };
  const [moving, lost] = ["moving", "lost"].map((state) => partitions.filter((it) => it[state]).length);
  const busiest = `The busiest is ${hottest.partition}, with ${rate(operations(hottest))} of ${rate(total)}.`;
  return [
    card(
      "Partitions by owner",
      picture("owners", (it) => known.get(it.primary)?.colour),
      note(`${moving} moving (outlined), ${lost} lost (hatched).`),
    ),
    card("Partitions by load", picture("loads", heat), note(hottest.load ? busiest : "All are idle.")),
  ];
}

function chartCards(samples, { max }) {
  return [
    card("Throughput", ...chart(samples, { cluster_operations: "cluster", operations: "this member" }, rate)),
    card(
      "Latency at this member",
      ...chart(samples, { p50_micros: "median within", p99_micros: "99% within" }, micros),
    ),
    card("Memory of this member", ...chart(samples, { memory: max ? `in use, of ${bytes(max)}:` : "in use" }, bytes)),
  ];
}
