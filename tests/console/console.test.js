// One cluster's day, as its console shows it. The tests run in order.

const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const http = require("node:http");
const { after, afterEach, before, describe, test } = require("node:test");
const { OTHER_SITE, launch } = require("./browsers.js");
const { DEADLINE_MS, Members, until } = require("./members.js");

const MARKUP = '<img src="x" onerror="document.title=1"><b>bold</b>';
const ALERTS = `${__dirname}/../../node/deploy/alerts.yaml`;

// For a screenshot in Firefox, Playwright adds a style element, which the console refuses.
const isOfAScreenshot = (text) => process.env.BROWSER === "firefox" && text.includes("style-src-elem");

const members = new Members();
const surprises = [];
let browser;
let page;

const open = (view, member = 0) => page.goto(`http://${members.consoles[member]}/#${view}`);
const see = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
const shoot = (name) =>
  page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png`, fullPage: name === "cluster" });
const click = (name, within = "main") => page.locator(within).getByText(name, { exact: true }).first().click();
const firstCell = (list) => page.locator(`${list} td`).first().textContent();
const enter = async (label, text) => {
  await page.getByLabel(label, { exact: true }).first().fill(text);
  await page.keyboard.press("Enter");
};
const datasets = (from, count) =>
  Array.from({ length: count }, (_, n) => ({
    id: `doi:10.5555/${from + n}`,
    title: `Soil core ${from + n}`,
    year: 2026,
  }));

const edits = (editor) => datasets(100, 25).map((it) => ({ ...it, editor, note: MARKUP }));

describe(`the console in ${process.env.BROWSER}`, () => {
  before(async () => {
    await members.found();
    browser = await launch();
    page = await browser.newPage({ viewport: { width: 1280, height: 720 } });
    page.setDefaultTimeout(DEADLINE_MS);
    page.on("pageerror", (error) => isOfAScreenshot(error.message) || surprises.push(error.message));
    page.on("console", (line) => /Content Security|Trusted/.test(line.text()) && surprises.push(line.text()));
    page.on("request", (it) => members.consoles.includes(new URL(it.url()).host) || surprises.push(it.url()));
  });
  afterEach(() => assert.deepEqual(surprises.splice(0), []));
  after(() => Promise.all([browser?.close(), members.end()]));

  test("shows the members, the partitions and their load over time", async () => {
    const flags = ["--rate", "200", "--keys", "5000", "--distribution", "zipfian", "--duration", "5m"];
    const load = members.spawn("--connect", members.addresses[0], "bench", ...flags);
    await open("cluster");
    await see("#health", /^safe$/);
    await see("#margin", /^Can take 1 failure.$/);
    await see(".legend", /cluster [12]\d\d(\.\d+)?\/s/);
    await see(".legend", /median within \d/);
    await see("section", /The busiest is \d+/);
    assert.equal(await page.locator("#members .pill.good").count(), 3);
    const colours = await page.$$eval("#owners div", (cells) => cells.map((cell) => cell.style.background));
    assert.deepEqual([colours.length, new Set(colours).size], [271, 3]);
    await shoot("cluster");
    load.kill("SIGINT");
    await once(load, "exit");
  });

  test("pages through keys, and leaves stored text as text", async () => {
    await members.run(0, "map", "import", "datasets", members.file("map.jsonl", datasets(0, 3000)));
    await members.run(0, "map", "put", MARKUP, MARKUP, `${MARKUP} 12345678901234567890`);
    await open("structures");
    await page.getByRole("link", { name: MARKUP }).click();
    await page.locator("#entries a.id").click();
    await see("#value", `${MARKUP} 12345678901234567890`);
    assert.deepEqual([await page.locator("main img, main b").count(), await page.title()], [0, "Filbert"]);

    await click("Close");
    await click("datasets");
    await see("#entries", "Soil core");
    const pages = [];
    for (const _ of [0, 1]) {
      pages.push(await firstCell("#entries"));
      await click("Next");
      await until("the next page", async () => (await firstCell("#entries")) !== pages.at(-1));
    }
    await page.reload();
    for (const earlier of pages.reverse()) {
      await click("Previous");
      await until("the page before", async () => (await firstCell("#entries")) === earlier);
    }
    await enter("Key", "doi:10.5555/42");
    await see("#value", /^doi:10.5555\/42Close.*"Soil core 42"/);
    await shoot("structures");
    await members.run(0, "map", "put", "datasets", "doi:10.5555/42", '{"title":"changed meanwhile"}', "--type", "json");
    await see("#value", "changed meanwhile");
  });

  test("searches names, keys and values, and adds no load", async () => {
    await open("structures?kind=map&name=datasets");
    await enter("Find", "5555/2999");
    await until("one key", async () => (await page.locator("#entries a.id").count()) === 1);
    await see("#entries", "Soil core 2999");
    await page.getByLabel("Find", { exact: true }).fill("");
    await enter("Where, such as year > 2020", "title = 'Soil core 77'");
    await see("#entries a.id", /5555\/77$/);
    await enter("Find a name", "DATA");
    await until("one name", async () => (await page.locator("#structures a").count()) === 1);

    await open("structures?kind=map&name=datasets");
    const latest = async () => (await (await fetch(`http://${members.consoles[0]}/api/history`)).json()).slice(-4);
    await until("an idle cluster", async () => (await latest()).every((it) => it.cluster_operations === 0));
  });

  test("opens any key and any item whole, under its own name", async () => {
    const long = "k".repeat(20_000);
    const uuid = [0, 0, 0, 0, 255, 255, 255, 235, ...Array(16).fill(17)];
    const nan = [0, 0, 0, 0, 255, 255, 255, 246, 127, 248, 0, 0, 0, 0, 0, 0];
    const entries = [
      { key: long, value: "of the long key" },
      { key: uuid, "key-type": "serialized", value: "of the UUID" },
      { key: [1, 171], "key-type": "bytes", value: nan, type: "serialized" },
    ];
    await members.run(0, "map", "import", "odd", members.file("odd.jsonl", entries));
    await members.run(0, "list", "push", "notes", `${"n".repeat(1000)} the end`);
    await open("structures?kind=map&name=odd");
    for (const [key, value] of [
      ["kkkk", "of the long key"],
      ["11111111-1111-1111-1111-111111111111", "of the UUID"],
      ["0x01ab", "NaN"],
    ]) {
      await page.locator("#entries a", { hasText: key }).click();
      await see("#value", new RegExp(`^${key}k*Close${value}$`));
    }

    // The answer about the first key comes only after the second has been shown.
    let overtake;
    const overtaken = new Promise((resolve) => {
      overtake = resolve;
    });
    await page.route(/api\/entry\?.*key=slow/, (route) => overtaken.then(() => route.continue()));
    await Promise.all([page.waitForRequest(/key=slow/), enter("Key", "slow")]);
    await page.locator("#entries a", { hasText: "0x01ab" }).click();
    await see("#value", "NaN");
    await page.evaluate(() => {
      const pane = document.getElementById("value");
      window.seen = [];
      new MutationObserver(() => window.seen.push(pane.textContent)).observe(pane, { childList: true });
    });
    await Promise.all([page.waitForResponse(/key=slow/), overtake()]);
    await page.waitForResponse(/api\/entry\?/);
    assert.deepEqual(await page.evaluate(() => window.seen), []);
    await page.unrouteAll();

    await open("structures?kind=list&name=notes&key=0");
    await see("#value", "n the end");
  });

  test("changes a setting, and says why it will not", async () => {
    await open("settings");
    const input = (key) => page.getByLabel(key, { exact: true });
    const before = await input("load.top-k").inputValue();
    await input("backups").fill("half typed");
    await enter("load.top-k", "many");
    await see("#outcome", "`load.top-k` must be");
    assert.equal(await input("load.top-k").inputValue(), before);
    await enter("load.top-k", "7");
    await see("#outcome", "load.top-k is 7");
    await members.run(1, "config", "set", "auth.failure-delay", "2s");
    await until("a refresh", async () => (await input("auth.failure-delay").inputValue()) === "2s");
    assert.equal(await input("backups").inputValue(), "half typed");

    const { member } = JSON.parse(await members.run(0, "status", "--json"));
    await members.run(0, "config", "set", "--member", member, "auth.failure-delay", "3s");
    await enter("auth.failure-delay", "4s");
    await see("#outcome", "This member keeps its own 3s");
    assert.equal(await input("auth.failure-delay").inputValue(), "3s");
    await until("the setting", async () => (await members.run(1, "config", "get", "load.top-k")) === "7 (cluster)\n");
    await shoot("settings");
  });

  test("cannot be driven, read or framed by another site", async () => {
    const site = http.createServer((_, response) => response.end("<p>")).listen(0, "127.0.0.1");
    await once(site, "listening");
    const [other, home] = [await browser.newPage(), `http://${members.consoles[0]}`];
    try {
      await other.goto(`http://${OTHER_SITE}:${site.address().port}`);
      const outcomes = await other.evaluate(async (home) => {
        const change = { method: "PATCH", headers: { "content-type": "application/json" }, body: '{"load.top-k":"1"}' };
        const frame = document.body.appendChild(Object.assign(document.createElement("iframe"), { src: home }));
        await new Promise((loaded) => frame.addEventListener("load", loaded));
        const tries = await Promise.allSettled([fetch(`${home}/api/settings`, change), fetch(`${home}/api/status`)]);
        return tries.map((it) => it.status);
      }, home);
      assert.deepEqual(outcomes, ["rejected", "rejected"]);
      assert.equal(await other.frames()[1].locator("nav a").count(), 0);
      // The site has pointed its own name at the member.
      assert.equal((await other.goto(`${home.replace("127.0.0.1", OTHER_SITE)}/api/status`)).status(), 403);
      assert.equal(await members.run(0, "config", "get", "load.top-k"), "7 (cluster)\n");
    } finally {
      await other.close();
      site.close();
    }
  });

  test("shows a split from both sides, and then a member that is down", async () => {
    await members.run(0, "catalog", "import", "soils", members.file("soils.jsonl", datasets(0, 1000)));
    await members.run(0, "member", "can-stop", "--wait", "50s");
    await open("cluster", 2);
    await see("#health", /^safe$/);
    members.network.isolate(2);
    await see("#alarm", "This member is cut off");
    await shoot("cut-off");
    await members.run(2, "catalog", "import", "soils", members.file("edits.jsonl", edits("perth")));
    await open("sites");
    await see("#margin", "Can take no failure. Missing: perth.");
    await see("#health", "no spare");
    await see("#sites tr", /perth.*out of reach/);
    assert.match(await members.run(0, "status"), /^can take no failure; missing: perth$/m);

    await open("cluster", 2);
    await see("#alarm", "This member is cut off");
    await members.kill(members.processes[2]);
    await see("#alarm", "did not answer");
    members.network.heal();
    await members.untilSafe(2);
  });

  test("follows moves in flight and a heal", async () => {
    await members.run(0, "catalog", "import", "soils", members.file("edits.jsonl", edits("oslo")));
    await members.run(0, "catalog", "import", "soils", members.file("more.jsonl", datasets(1000, 20_000)));
    await members.run(0, "map", "import", "more", members.file("map.jsonl", datasets(0, 20_000)));
    // The senders hold it back, since the member that is down may begin to heal before it hears of a new setting.
    const throttle = "replication.leader.throttled";
    await members.run(0, "config", "set", throttle, "true", `${throttle}.rate`, "20kB");
    members.start(2);
    await open("cluster");
    await see("#owners .moving");
    await see("#health", "not safe");
    await shoot("moving");
    await open("catalogs");
    await see("#merge progress");
    await see("#missing", "doi:10.5555/");
    await shoot("healing");
    await members.run(0, "config", "unset", throttle);
    await until("the heal", async () => (await page.locator("#merge .pill.good").count()) === 3);
  });

  test("lists every conflict, shows its sides, and settles it", async () => {
    await see("#conflicts", "25 conflicts in all");
    await click("Next", "#conflicts");
    await until("the rest", async () => (await page.locator("#conflicts a.id").count()) === 5);
    const settle = async (number, choose) => {
      await click(`doi:10.5555/${number}`, "#conflicts");
      await see(".side", /^Current.* at oslo.*"oslo"/);
      await see(".side", /^Lost.* at perth.*"perth"/);
      await see(".diff .good", '"editor": "perth"');
      assert.equal(await page.locator("main img").count(), 0);
      await choose();
      await page.locator("#sides").waitFor({ state: "hidden" });
      return members.run(0, "catalog", "get", "soils", `doi:10.5555/${number}`);
    };
    const keep = (side) => () => page.getByRole("button", { name: "Keep this" }).nth(side).click();
    assert.match(await settle(120, keep(0)), /"oslo"/);
    assert.match(await settle(121, keep(1)), /"perth"/);
    const merge = async () => {
      await shoot("catalogs");
      await click("Edit a merge");
      await page.getByLabel("Merged record").fill('{"editor":"both","n":12345678901234567890}');
      await click("Save the merge");
    };
    assert.equal(await settle(122, merge), '{"editor":"both","n":12345678901234567890}\n');
    await see("#conflicts", "22 conflicts in all");

    await click("doi:10.5555/123", "#conflicts");
    await see(".side", "perth");
    await members.run(0, "catalog", "put", "soils", "doi:10.5555/123", "newer");
    await keep(1)();
    await see("#sides", "have changed meanwhile");
  });

  test("searches a catalog, and shows a record's history", async () => {
    await open("catalogs?name=soils");
    await enter("Where, such as year > 2020", "editor = 'both'");
    await page.locator("#entries a.id", { hasText: /5555\/122$/ }).click();
    await see("#value table", /"both".*"oslo".*Soil core 122/);
  });

  test("maps a remote, and says how far it is behind", async () => {
    members.serve(3);
    await members.run(
      0,
      "remote",
      "add",
      "museum",
      members.addresses[3],
      "--catalog",
      "soils",
      "--prefix",
      "doi:10.5555/12",
    );
    await open("sites");
    await see("#sites tr", /museum.*both waysin step/);
    await shoot("sites");
    await members.kill(members.processes[3]);
    await see("#sites tr", /museum.*\d+ s behind/);
    await members.run(0, "remote", "remove", "museum");
  });

  test("runs a statement, or says how to get SQL", async () => {
    await open("sql");
    await page.getByLabel("Statement").fill('SELECT COUNT(*) AS n, NULL AS nothing FROM datasets WHERE "year" = 2026');
    await click("Run");
    await see("#result", process.env.HAS_SQL ? /1 row.*2999NULL/ : "--features sql");
  });

  test("fits a phone", async () => {
    await page.setViewportSize({ width: 375, height: 667 });
    for (const [view, content] of [
      ["cluster", "#members td"],
      ["structures?kind=map&name=datasets&key=doi:10.5555/7&type=text", "#value pre"],
      ["catalogs?name=soils&conflict=doi:10.5555/100", ".side"],
      ["sites", "#sites td"],
      ["sql", "textarea"],
      ["settings", "#settings td"],
    ]) {
      await open(view);
      await see(content);
      await shoot(`phone-${view.split("?")[0]}`);
      const tooWide = (all) =>
        all.filter((it) => it.scrollWidth > it.clientWidth).map((it) => it.textContent.slice(0, 40));
      assert.deepEqual(await page.$$eval("html, section, aside", tooWide), [], view);
    }
    await page.setViewportSize({ width: 1280, height: 720 });
  });

  test("says who is logged in, and offers only what the role allows", async () => {
    const [password, users] = ["password", "users"].map((name) => `${members.folder}/${name}`);
    fs.writeFileSync(password, "open sesame");
    const user = (name, ...roles) =>
      members.run(0, "user", name, "--password-file", password, ...roles.map((it) => `--role=${it}`));
    fs.writeFileSync(users, await user("guest", "read-only", "payroll=none"));
    members.serve(3, "--users", users, "--set", "structure.payroll.ttl=1h", "--set", "structure.carts.ttl=1h");
    await until("its console", async () => (await fetch(`http://${members.consoles[3]}/health/ready`)).ok);
    await page.setExtraHTTPHeaders({ authorization: `Basic ${btoa("guest:open sesame")}` });
    await open("settings", 3);
    await see("#member", "guest, at accra");
    await see("#settings", "structure.carts.ttl");
    assert.deepEqual([await page.getByText("payroll").count(), await page.locator("#settings input").count()], [0, 0]);
    await page.setExtraHTTPHeaders({});
    await open("cluster");
    await members.kill(members.processes[3]);
  });

  test("names a lost member that had no directory, and lists what is left", async () => {
    const flags = ["--set", "backups=0"];
    members.serve(3, ...flags);
    members.serve(4, ...flags, "--join", members.addresses[3]);
    await until("two members", async () => {
      const { safe, members: all } = JSON.parse(await members.run(3, "status", "--json"));
      return safe && all.length === 2;
    });
    await members.run(3, "map", "import", "spread", members.file("map.jsonl", datasets(0, 60)));
    await members.kill(members.processes[4]);
    await open("structures?kind=map&name=spread", 3);
    await see("#margin", "Missing: quito.");
    await see("#structures", /spread.*Partitions are lost/);
    await see("#entries", /lost partitions are left out.*Soil core/);
    await open("cluster");
    await members.kill(members.processes[3]);
  });

  test("has metrics and alert rules that promtool takes", async () => {
    await members.untilSafe();
    await members.run(0, "config", "set", "persistence", "async", "memory.max", "1GB");
    const scrape = async () => (await fetch(`http://${members.consoles[0]}/metrics`)).text();
    await until("a journal", async () => (await scrape()).includes("filbert_journal_bytes"));
    const input = await scrape();
    execFileSync(process.env.PROMTOOL, ["check", "metrics"], { input });
    execFileSync(process.env.PROMTOOL, ["check", "rules", ALERTS]);
    execFileSync(process.env.PROMTOOL, ["test", "rules", `${__dirname}/alerts.test.yaml`]);
    for (const name of fs.readFileSync(ALERTS, "utf8").match(/filbert_\w+/g))
      assert.match(input, new RegExp(`^${name}[ {]`, "m"));
  });
});
