// One story: the first member is killed under load, and later returns. The scenarios run in order.

const assert = require('node:assert/strict');
const { IndeterminateOperationStateError, IOError, TargetDisconnectedError } = require('hazelcast-client');
const { Echo, LISTENERS } = require('../echoes');
const {
  Inbox,
  MEMBERS,
  SINGLE_CONNECTION,
  ask,
  connect,
  eventually,
  gives,
  holds,
  scenario,
  spread,
} = require('../harness');
const { STATE } = require('../survivors');

const OUTCOME_UNKNOWN = [TargetDisconnectedError, IOError, IndeterminateOperationStateError];

const checks = {};
const echoes = {};
const membership = new Inbox();
let single;
let singleEcho;

/** Puts everything in place before the kill. */
async function prepare(client, other) {
  for (const [structure, fill] of Object.entries(STATE)) {
    checks[structure] = await Promise.all(spread(`kept-${structure}`).map((name) => fill({ client, other, name })));
  }
  for (const structure of Object.keys(LISTENERS)) echoes[structure] = await Echo.listen(client, structure, 'heard');
  single = await connect(SINGLE_CONNECTION);
  singleEcho = await Echo.listen(single, 'Map', 'heard-by-one');
  client.getCluster().addMembershipListener({
    memberAdded: ({ member }) => membership.put(['added', member.address.toString()]),
    memberRemoved: ({ member }) => membership.put(['removed', member.address.toString()]),
  });
}

function whileOneIsDown(structure, title, body) {
  scenario(structure, title, ({ client }) => {
    assert.equal(client.getCluster().getMembers().length, 2);
    return body();
  });
}

scenario('Failover', 'no acknowledged write is lost or repeated', async ({ client, other }) => {
  await prepare(client, other);
  const ledger = await client.getMap('ledger');
  const [acknowledged, unknown] = [[], []];
  const writeUntil = async (isEnough) => {
    while (!isEnough()) {
      const key = acknowledged.length + unknown.length;
      try {
        assert.equal(await ledger.put(key, key), null, `${key} was written twice`);
        acknowledged.push(key);
      } catch (error) {
        if (!OUTCOME_UNKNOWN.some((kind) => error instanceof kind)) throw error;
        unknown.push(key);
      }
    }
  };

  await writeUntil(() => acknowledged.length >= 100);
  let goal = Infinity;
  const killing = ask('kill').then(() => {
    goal = acknowledged.length + 100;
  });
  await Promise.all([killing, writeUntil(() => acknowledged.length >= goal)]);
  const certain = (await ledger.keySet()).filter((key) => !unknown.includes(key));
  await holds(certain, acknowledged);
});

scenario('Failover', 'a membership listener hears the loss', () =>
  gives(membership.take(1), [['removed', MEMBERS[0]]]),
);

for (const structure of Object.keys(STATE)) {
  whileOneIsDown(structure, 'state survives a failover', () => Promise.all(checks[structure].map((check) => check())));
}

for (const structure of Object.keys(LISTENERS)) {
  whileOneIsDown(structure, 'listeners survive a failover', () => echoes[structure].hearsEachWrite());
}

scenario('Failover', 'a single connection moves with its listeners', async () => {
  await eventually(() => single.getCluster().getMembers().length, 2);
  await singleEcho.hearsAgain();
});

scenario('Failover', 'a membership listener hears the return', async () => {
  await ask('revive');
  await gives(membership.take(1), [['added', MEMBERS[0]]]);
});

scenario('Failover', 'state and listeners survive the moves back', async () => {
  for (const check of Object.values(checks).flat()) await check();
  for (const echo of Object.values(echoes)) await echo.hearsAgain();
});
