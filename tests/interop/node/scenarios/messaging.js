// Ringbuffer and the reliable topic, which is this client's only topic.

const assert = require('node:assert/strict');
const { StaleSequenceError } = require('hazelcast-client');
const { subscribe } = require('../echoes');
const { gives, isBlocked, range, scenario } = require('../harness');

scenario('ReliableTopic', 'messages come in order', async ({ client, other, name, inbox }) => {
  const news = await other.getReliableTopic(name);
  await subscribe(await client.getReliableTopic(name), inbox.put);
  for (const message of range(100)) await news.publish(message);
  await gives(inbox.take(100), range(100));
});

scenario('Ringbuffer', 'sequences', async ({ client, name }) => {
  const ring = await client.getRingbuffer(name);
  await gives(ring.tailSequence().then(Number), -1);
  await gives(ring.add('a').then(Number), 0);
  await gives(ring.addAll(['b', 'c', 'd']).then(Number), 3);
  await gives(ring.size().then(Number), 4);
  await gives(ring.readOne(1), 'b');
  const batch = await ring.readMany(1, 1, 2);
  assert.deepEqual([batch.get(0), batch.get(1), batch.getNextSequenceToReadFrom().toNumber()], ['b', 'c', 3]);
});

scenario('Ringbuffer', 'a read waits for its item', async ({ client, name }) => {
  const ring = await client.getRingbuffer(name);
  const reading = ring.readOne(0);
  await gives(ring.size().then(Number), 0);
  await isBlocked(reading);
  await ring.add('a');
  await gives(reading, 'a');
});

scenario('Ringbuffer', 'the oldest items are overwritten', async ({ client, name }) => {
  const ring = await client.getRingbuffer(name);
  await gives(ring.capacity().then(Number), 10_000);
  for (const thousand of range(11)) await ring.addAll(range(1000).map((unit) => 1000 * thousand + unit));
  await gives(ring.headSequence().then(Number), 1000);
  await gives(ring.readOne(1000), 1000);
  await assert.rejects(ring.readOne(999), StaleSequenceError);
});
