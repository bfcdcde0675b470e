// A proxy in front of each member, which can cut one off from the others while every process runs on.
//
// Members advertise their proxies. A peer's first message has its own address, so the proxy knows who dials.

const { once } = require("node:events");
const net = require("node:net");

// The preamble, the versions, and the length of the rest.
const HEAD_BYTES = 11;

class Network {
  links = new Set();
  isolated = null;

  async open(addresses, targets) {
    this.addresses = addresses;
    const serve = (address, to) =>
      net.createServer((it) => this.relay(it, to, targets[to])).listen(portOf(address), "127.0.0.1");
    this.servers = addresses.map(serve);
    await Promise.all(this.servers.map((server) => once(server, "listening")));
  }

  relay(dialler, to, target) {
    const link = { to, sockets: [dialler, net.connect(portOf(target), "127.0.0.1")] };
    const [, callee] = link.sockets;
    this.links.add(link);
    let held = Buffer.alloc(0);
    dialler.on("data", (bytes) => {
      held = Buffer.concat([held, bytes]);
      if (link.from === undefined) {
        const isPeer = held.toString("latin1", 0, 3) === "FLB";
        if (
          held.length < 3 ||
          (isPeer && (held.length < HEAD_BYTES || held.length < HEAD_BYTES + held.readUInt32LE(7)))
        )
          return;
        link.from = isPeer ? this.addresses.findIndex((address) => held.includes(address)) : -1;
      }
      if (!this.cuts(link)) callee.write(held);
      held = Buffer.alloc(0);
    });
    callee.on("data", (bytes) => this.cuts(link) || dialler.write(bytes));
    for (const socket of link.sockets) {
      // A cut is silent, so across one nobody learns that the other end has hung up.
      socket
        .setNoDelay()
        .on("error", () => {})
        .on("close", () => this.cuts(link) || this.close(link));
    }
  }

  cuts({ from, to }) {
    return from >= 0 && from !== to && [from, to].includes(this.isolated);
  }

  close(link) {
    this.links.delete(link);
    for (const socket of link.sockets) socket.destroy();
  }

  isolate(member) {
    this.isolated = member;
  }

  // The connections that were cut are closed, since their streams have holes.
  heal() {
    for (const link of this.links) if (this.cuts(link)) this.close(link);
    this.isolated = null;
  }

  end() {
    for (const link of this.links) this.close(link);
    for (const server of this.servers ?? []) server.close();
  }
}

const portOf = (address) => Number(address.split(":")[1]);

module.exports = { Network };
