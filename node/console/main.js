// Shows the view that the address names, and keeps it and the member's health up to date.
//
// A view fills the page with its cards, and returns what to do with each fresh status and each change of the address.

import { address } from "./address.js";
import { catalogs } from "./catalogs.js";
import { cluster } from "./cluster.js";
import { ask, counted, element, nameOf, pill, show } from "./parts.js";
import { settings } from "./settings.js";
import { sites } from "./sites.js";
import { sql } from "./sql.js";
import { structures } from "./structures.js";

const REFRESH_MS = 1000;
const VIEWS = new Map(Object.entries({ cluster, structures, catalogs, sites, sql, settings }));

const byId = (id) => document.getElementById(id);
let latest;
let shown;

function refresh() {
  const { view: named, query } = address();
  const view = VIEWS.has(named) ? named : "cluster";
  if (shown?.view !== view) {
    for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.hash === `#${view}` ? "page" : null;
    const page = element("main");
    document.querySelector("main").replaceWith(page);
    shown = { view, update: VIEWS.get(view)(page) };
  }
  if (latest) shown.update({ ...latest, query });
}

function report(health, tone, alarm = "") {
  show(byId("health"), pill(health, tone));
  show(byId("alarm"), alarm || null);
  document.querySelector("main").classList.toggle("stale", health === "no answer");
}

function describe({ status, user }) {
  const { cluster_name, cluster_id, member, members, connected, safe, partitions, failures_tolerated } = status;
  const me = members.find((it) => it.id === member);
  show(byId("cluster"), cluster_name);
  show(byId("member"), `${user.name ?? "no login"}, at ${me ? nameOf(me) : member}`);
  show(byId("margin"), connected ? margin(status) : null);
  const effect = "Only its catalogs work, and the rest of this page is the last that it heard.";
  if (cluster_id === null)
    report("joining", "warn", "This member has not joined a cluster yet. Only its catalogs work.");
  else if (!connected) report("cut off", "bad", `This member is cut off from the cluster. ${effect}`);
  else if (partitions.lost > 0) report("partitions lost", "bad");
  else if (!safe) report("not safe", "warn");
  else if (failures_tolerated === 0) report("no spare", "warn");
  else report("safe", "good");
}

function margin({ failures_tolerated, absent, gone }) {
  const missing = [...absent, ...gone].map(nameOf).join(", ");
  const spare =
    failures_tolerated === 0 ? "Can take no failure." : `Can take ${counted(failures_tolerated, "failure")}.`;
  return missing ? `${spare} Missing: ${missing}.` : spare;
}

async function poll() {
  try {
    const [status, user] = await Promise.all([ask("status"), latest?.user ?? ask("user")]);
    latest = { status, user };
    describe(latest);
    if (!document.hidden) refresh();
  } catch (error) {
    show(byId("margin"));
    report("no answer", "bad", `${error.message} This page is out of date.`);
  }
  setTimeout(poll, REFRESH_MS);
}

addEventListener("hashchange", refresh);
refresh();
poll();
