// One cluster's day, as its console shows it. The tests run in order.

const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const http = require("node:http");
const { after, afterEach, before, describe, test } = require("node:test");
const { chromium } = require("playwright-core");
const { DEADLINE_MS, Members, until } = require("./members.js");

const MARKUP = '<img src="x" onerror="document.title=1"><b>bold</b>';
const ALERTS = `${__dirname}/../../node/deploy/alerts.yaml`;

const members = new Members();
const surprises = [];
let browser;
let page;

const open = (view, member = 0) => page.goto(`http://${members.consoles[member]}/#${view}`);
const see = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
const shoot = (name) => page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png`, fullPage: true });
const datasets = (from, count) =>
  Array.from({ length: count }, (_, n) => ({
    id: `doi:10.5555/${from + n}`,
    title: `Soil core ${from + n}`,
    year: 2026,
  }));

describe("the console", () => {
  before(async () => {
    await members.found();
    const quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
    const args = [...quiet, "--host-resolver-rules=MAP other.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
    browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args });
    page = await browser.newPage({ viewport: { width: 1280, height: 720 } });
    page.setDefaultTimeout(DEADLINE_MS);
    page.on("pageerror", (error) => surprises.push(error.message));
    page.on("console", (line) => /Content Security|Trusted/.test(line.text()) && surprises.push(line.text()));
    page.on("request", (it) => members.consoles.includes(new URL(it.url()).host) || surprises.push(it.url()));
  });
  afterEach(() => assert.deepEqual(surprises.splice(0), []));
  after(() => Promise.all([browser?.close(), members.end()]));

  test("shows the members, the partitions and their load over time", async () => {
    const flags = ["--rate", "2000", "--keys", "5000", "--distribution", "zipfian", "--duration", "5m"];
    const load = members.spawn("--connect", members.addresses[0], "bench", ...flags);
    await open("cluster");
    await see("#health", /^safe$/);
    await see(".legend", /cluster [12](\.\d+)?k\/s/);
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
    await page.locator("#entries button.link").click();
    await see("#value", `${MARKUP} 12345678901234567890`);
    assert.deepEqual([await page.locator("main img, main b").count(), await page.title()], [0, "Filbert"]);

    await page.getByRole("link", { name: "datasets" }).click();
    await see("#entries", "Soil core");
    const first = await page.locator("#entries td").first().textContent();
    await page.locator("#next").click();
    await until("the next page", async () => (await page.locator("#entries td").first().textContent()) !== first);
    await page.getByLabel("Key", { exact: true }).fill("doi:10.5555/42");
    await page.keyboard.press("Enter");
    await see("#value", '"Soil core 42"');
    await shoot("structures");
  });

  test("changes a setting, and says why it will not", async () => {
    await open("settings");
    for (const [value, outcome] of [
      ["many", "`load.top-k` must be"],
      ["7", "load.top-k is 7"],
    ]) {
      await page.getByLabel("load.top-k").fill(value);
      await page.keyboard.press("Enter");
      await see("#outcome", outcome);
    }
    await until("the setting", async () => (await members.run(1, "config", "get", "load.top-k")) === "7 (cluster)\n");
    await shoot("settings");
  });

  test("cannot be driven, read or framed by another site", async () => {
    const site = http.createServer((_, response) => response.end("<p>")).listen(0, "127.0.0.1");
    await once(site, "listening");
    const [other, home] = [await browser.newPage(), `http://${members.consoles[0]}`];
    try {
      await other.goto(`http://other.test:${site.address().port}`);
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
      assert.equal((await other.goto(`${home.replace("127.0.0.1", "other.test")}/api/status`)).status(), 403);
      assert.equal(await members.run(0, "config", "get", "load.top-k"), "7 (cluster)\n");
    } finally {
      await other.close();
      site.close();
    }
  });

  test("says so when its member is cut off, and when it is gone", async () => {
    await members.run(0, "catalog", "import", "soils", members.file("soils.jsonl", datasets(0, 1000)));
    await members.run(0, "member", "can-stop", "--wait", "50s");
    await open("cluster", 2);
    await see("#health", /^safe$/);
    for (const member of [0, 1]) members.processes[member].kill("SIGSTOP");
    await see("#alarm", "This member is cut off");
    await shoot("cut-off");
    await members.run(2, "catalog", "put", "soils", "doi:10.5555/7", MARKUP);
    await members.kill(members.processes[2]);
    await see("#alarm", "did not answer");
    for (const member of [0, 1]) members.processes[member].kill("SIGCONT");
    await members.untilSafe(2);
  });

  test("follows moves in flight and a heal, and lists the conflict", async () => {
    await members.run(0, "catalog", "put", "soils", "doi:10.5555/7", "written later");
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
    await see("#conflicts", MARKUP);
    assert.equal(await page.locator("main img").count(), 0);
    await shoot("catalogs");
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
