// Running scenarios, connecting, waiting, and asking things of the driver.

const assert = require('node:assert/strict');
const readline = require('node:readline');
const { setTimeout: sleep } = require('node:timers/promises');
const { inspect, isDeepStrictEqual } = require('node:util');
const { Client } = require('hazelcast-client');
const { SERIALIZATION } = require('./people');

const MEMBERS = process.env.INTEROP_MEMBERS.split(',');
const DEADLINE_MS = 30_000;
/** Options for a client with one connection, to the member that the driver kills. */
const SINGLE_CONNECTION = { network: { smartRouting: false, clusterMembers: MEMBERS.slice(0, 1) } };

const answers = readline.createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const scenarios = [];
const clients = [];

/** Adds a scenario. Its body gets two clients, an inbox, and a name that no other scenario uses. */
function scenario(structure, title, body) {
  scenarios.push({ structure, title, body });
}

async function runScenarios(groups) {
  let passed = true;
  for (const group of groups) {
    require(`./scenarios/${group}`);
    // A secured cluster lets in only the clients that its scenarios make.
    const [client, other] = group === 'security' ? [] : [await connect(), await connect()];
    for (const { structure, title, body } of scenarios.splice(0)) {
      const name = `${structure} ${title}`;
      const overdue = sleep(3 * DEADLINE_MS).then(() => assert.fail('the scenario did not end'));
      try {
        await Promise.race([body({ client, other, name, inbox: new Inbox() }), overdue]);
        console.log(`@pass ${name}`);
      } catch (error) {
        console.log(`@fail ${name}`);
        console.error(name, error);
        passed = false;
      }
    }
    await Promise.all(clients.splice(0).map((one) => one.shutdown()));
  }
  return passed;
}

/** Connects a client that lasts until the end of its group. */
async function connect(options = {}) {
  const client = await Client.newHazelcastClient({
    network: { clusterMembers: MEMBERS },
    connectionStrategy: {
      connectionRetry: { initialBackoffMillis: 100, maxBackoffMillis: 500, clusterConnectTimeoutMillis: 60_000 },
    },
    metrics: { enabled: false },
    serialization: SERIALIZATION,
    properties: { 'hazelcast.logging.level': 'ERROR', 'hazelcast.client.invocation.timeout.millis': DEADLINE_MS },
    ...options,
  });
  clients.push(client);
  return client;
}

async function ask(request) {
  console.log(`@ask ${request}`);
  return (await answers.next()).value;
}

/** Checks what a promise gives. */
async function gives(promise, expected) {
  assert.deepEqual(await promise, expected);
}

/** Checks the items that a promise gives, in order. */
async function lists(promise, expected) {
  assert.deepEqual([...(await promise)], expected);
}

/** Checks the items that a promise gives, in any order. */
async function holds(promise, expected) {
  const sorted = (items) => Array.from(items, (item) => inspect(item)).sort();
  assert.deepEqual(sorted(await promise), sorted(expected));
}

/** Checks that a call has not been answered yet. */
async function isBlocked(promise) {
  const blocked = Symbol('blocked');
  await gives(Promise.race([promise, blocked]), blocked);
}

async function eventually(read, expected = true) {
  const deadline = performance.now() + DEADLINE_MS;
  for (let found = await read(); !isDeepStrictEqual(found, expected); found = await read()) {
    assert(performance.now() < deadline, `waited for ${inspect(expected)}, but it is still ${inspect(found)}`);
    await sleep(20);
  }
}

const range = (count) => [...Array(count).keys()];

/** Enough names for every member to own some. */
const spread = (prefix) => range(12).map((number) => `${prefix}-${number}`);

/** What listeners have heard. */
class Inbox {
  heard = [];

  put = (event) => {
    this.heard.push(event);
  };

  async take(count) {
    await eventually(() => this.heard.length >= count || this.heard);
    return this.heard.splice(0, count);
  }

  /** A listener that notes [kind, key, old value, value]. */
  onEntries(...kinds) {
    const note = (kind) => (event) => this.put([kind, event.key ?? null, event.oldValue ?? null, event.value ?? null]);
    return Object.fromEntries(kinds.map((kind) => [kind, note(kind)]));
  }

  /** A listener that notes [kind, item]. */
  onItems() {
    return {
      itemAdded: (event) => this.put(['added', event.item]),
      itemRemoved: (event) => this.put(['removed', event.item]),
    };
  }
}

module.exports = {
  DEADLINE_MS,
  Inbox,
  MEMBERS,
  SINGLE_CONNECTION,
  ask,
  connect,
  eventually,
  gives,
  holds,
  isBlocked,
  lists,
  range,
  runScenarios,
  scenario,
  spread,
};
