// Three members on loopback, with a temporary directory.

const assert = require("node:assert/strict");
const { execFile, spawn } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const net = require("node:net");
const os = require("node:os");
const { setTimeout: sleep } = require("node:timers/promises");
const { promisify } = require("node:util");

const DEADLINE_MS = 60_000;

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

  async found() {
    const addresses = await freeAddresses(6);
    this.addresses = addresses.slice(0, 3);
    this.consoles = addresses.slice(3);
    for (const member of [0, 1, 2]) this.start(member);
    await this.untilSafe();
  }

  start(member, ...flags) {
    const places = [
      "--listen",
      this.addresses[member],
      "--http",
      this.consoles[member],
      "--join",
      this.addresses.join(),
    ];
    this.processes[member] = this.spawn("serve", ...places, "--data-dir", `${this.folder}/${member}`, ...flags);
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
    fs.rmSync(this.folder, { recursive: true });
  }
}

module.exports = { DEADLINE_MS, Members, until };
