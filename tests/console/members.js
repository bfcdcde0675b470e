// Three members on loopback, with a temporary directory, and addresses for two more.

const assert = require("node:assert/strict");
const { execFile, spawn } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const net = require("node:net");
const os = require("node:os");
const { setTimeout: sleep } = require("node:timers/promises");
const { promisify } = require("node:util");
const { Network } = require("./network.js");

const DEADLINE_MS = 60_000;
const NAMES = ["oslo", "lima", "perth", "accra", "quito"];

async function until(what, holds) {
  for (const began = Date.now(); !(await holds().catch(() => false)); await sleep(50)) {
    assert.ok(Date.now() - began < DEADLINE_MS, `gave up waiting for ${what}`);
  }
}

// Below the ephemeral range, so that no connection takes one while its member is down.
async function freeAddresses(count) {
  const addresses = [];
  for (let port = 10_000 + Math.floor(Math.random() * 9000); addresses.length < count; port++) {
    const server = net.createServer().listen(port, "127.0.0.1");
    if (await once(server, "listening").catch(() => false)) {
      addresses.push(`127.0.0.1:${port}`);
      await once(server.close(), "close");
    }
  }
  return addresses;
}

class Members {
  folder = fs.mkdtempSync(`${os.tmpdir()}/filbert-console-`);
  children = new Set();
  processes = [];
  network = new Network();

  async found() {
    const addresses = await freeAddresses(15);
    [this.addresses, this.consoles, this.proxies] = [0, 5, 10].map((first) => addresses.slice(first, first + 5));
    await this.network.open(this.proxies, this.addresses);
    for (const member of [0, 1, 2]) this.start(member);
    await this.untilSafe();
  }

  start(member, ...flags) {
    const join = ["--advertise", this.proxies[member], "--join", this.proxies.slice(0, 3).join()];
    this.serve(member, ...join, "--data-dir", `${this.folder}/${member}`, ...flags);
  }

  // With no further flags it is a cluster of its own, in memory.
  serve(member, ...flags) {
    const places = ["--listen", this.addresses[member], "--http", this.consoles[member], "--name", NAMES[member]];
    this.processes[member] = this.spawn("serve", ...places, ...flags);
  }

  spawn(...args) {
    const child = spawn(process.env.FILBERT, args, { stdio: "ignore" });
    this.children.add(child);
    return child.on("exit", () => this.children.delete(child));
  }

  async kill(child) {
    if (child.kill("SIGKILL")) await once(child, "exit");
  }

  async run(member, ...args) {
    return (await promisify(execFile)(process.env.FILBERT, ["--connect", this.addresses[member], ...args])).stdout;
  }

  untilSafe(size = 3) {
    return until("a safe cluster", async () => {
      const { safe, members } = JSON.parse(await this.run(0, "status", "--json"));
      return safe && members.length === size;
    });
  }

  file(name, rows) {
    fs.writeFileSync(`${this.folder}/${name}`, rows.map((row) => JSON.stringify(row)).join("\n"));
    return `${this.folder}/${name}`;
  }

  async end() {
    await Promise.all([...this.children].map(this.kill));
    this.network.end();
    fs.rmSync(this.folder, { recursive: true });
  }
}

module.exports = { DEADLINE_MS, Members, until };
