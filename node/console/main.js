// Shows the view that the address names, and keeps it and the member's health up to date.
//
// A view fills the page with its cards, and returns what to do with each fresh status.

import { catalogs } from "./catalogs.js";
import { cluster } from "./cluster.js";
import { ask, element, pill, show } from "./parts.js";
import { settings } from "./settings.js";
import { structures } from "./structures.js";

const REFRESH_MS = 1000;
const VIEWS = new Map(Object.entries({ cluster, structures, catalogs, settings }));

const byId = (id) => document.getElementById(id);
let latest;
let refresh;

function open() {
  const [named, query] = location.hash.slice(1).split("?");
  const view = VIEWS.has(named) ? named : "cluster";
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.hash === `#${view}` ? "page" : null;
  const page = element("main");
  document.querySelector("main").replaceWith(page);
  const update = VIEWS.get(view)(page, Object.fromEntries(new URLSearchParams(query)));
  // One at a time, and never in the way of the next status: a member that is cut off is slow to refuse.
  let isRunning = false;
  refresh = () => {
    if (isRunning) return;
    isRunning = true;
    update(latest).finally(() => {
      isRunning = false;
    });
  };
  if (latest) refresh();
}

function report(health, tone, alarm = "") {
  show(byId("health"), pill(health, tone));
  show(byId("alarm"), alarm || null);
  document.querySelector("main").classList.toggle("stale", health === "no answer");
}

function describe({ cluster_name, cluster_id, member, connected, safe, partitions }) {
  show(byId("cluster"), cluster_name);
  show(byId("member"), `seen from member ${member}`);
  const effect = "Only its catalogs work, and the rest of this page is the last that it heard.";
  if (cluster_id === null)
    report("joining", "warn", "This member has not joined a cluster yet. Only its catalogs work.");
  else if (!connected) report("cut off", "bad", `This member is cut off from the cluster. ${effect}`);
  else if (partitions.lost > 0) report("partitions lost", "bad");
  else if (safe) report("safe", "good");
  else report("not safe", "warn");
}

async function poll() {
  try {
    latest = await ask("status");
    describe(latest);
    if (!document.hidden) refresh();
  } catch (error) {
    report("no answer", "bad", `${error.message} This page is out of date.`);
  }
  setTimeout(poll, REFRESH_MS);
}

addEventListener("hashchange", open);
open();
poll();
