// Routing, the list of objects, and calls that block.

const assert = require('node:assert/strict');
const {
  MEMBERS,
  SINGLE_CONNECTION,
  connect,
  eventually,
  gives,
  holds,
  isBlocked,
  range,
  scenario,
} = require('../harness');

const KEYS = range(300);

for (const [mode, options] of Object.entries({ routing: {}, single: SINGLE_CONNECTION })) {
  scenario('Connection', `it sees every member and hears each event once (${mode})`, async ({ name, inbox }) => {
    const client = await connect(options);
    const addresses = client
      .getCluster()
      .getMembers()
      .map((member) => member.address.toString());
    await holds(addresses, MEMBERS);
    const numbers = await client.getMap(name);
    await numbers.addEntryListener(inbox.onEntries('added', 'updated'));
    for (const kind of ['added', 'updated']) {
      await numbers.putAll(KEYS.map((key) => [key, kind]));
      const expected = KEYS.map((key) => [kind, key, null, null]);
      await holds(inbox.take(KEYS.length), expected);
    }
  });
}

scenario('Connection', 'objects are listed announced and destroyed', async ({ other, name, inbox }) => {
  const watcher = await connect();
  const isListed = async () => (await watcher.getDistributedObjects()).some((found) => found.getName() === name);
  await watcher.addDistributedObjectListener((event) => {
    if (event.objectName === name) inbox.put([event.eventType, event.serviceName]);
  });
  const jobs = await other.getQueue(name);
  await jobs.put('job');
  await gives(inbox.take(1), [['created', 'hz:impl:queueService']]);
  await eventually(isListed);
  await jobs.destroy();
  await gives(inbox.take(1), [['destroyed', 'hz:impl:queueService']]);
  await eventually(isListed, false);
  await gives((await other.getQueue(name)).isEmpty(), true);
});

scenario('Connection', 'blocked calls hold up no other', async ({ name }) => {
  const client = await connect(SINGLE_CONNECTION);
  const [jobs, numbers] = [await client.getQueue(name), await client.getMap(name)];
  const takers = range(50).map(() => jobs.take());
  await numbers.putAll(KEYS.map((key) => [key, 0]));
  await gives(numbers.size(), KEYS.length);
  await Promise.all(takers.map(isBlocked));
  await jobs.addAll(range(50));
  await holds(Promise.all(takers), range(50));
});

scenario('Connection', 'a take whose client has gone takes nothing', async ({ client, name }) => {
  const leaver = await connect();
  const [jobs, abandoned] = [await client.getQueue(name), await leaver.getQueue(name)];
  const cancelled = assert.rejects(abandoned.take());
  await gives(abandoned.poll(100), null);
  await leaver.shutdown();
  await cancelled;
  // Nothing tells a client that a member has seen another go, so this allows it a second.
  await gives(jobs.poll(1000), null);
  await jobs.put('job');
  await gives(jobs.poll(), 'job');
});
