// Set, Queue, List, MultiMap and ReplicatedMap.

const assert = require('node:assert/strict');
const { ask, eventually, gives, holds, isBlocked, lists, range, scenario } = require('../harness');

const ITEMS = range(300).map((number) => `item-${number}`);

for (const structure of ['Set', 'Queue', 'List']) {
  scenario(structure, 'listeners', async ({ client, name, inbox }) => {
    const collection = await client[`get${structure}`](name);
    const registration = await collection.addItemListener(inbox.onItems(), true);
    await collection.add('a');
    await collection.remove('a');
    await gives(inbox.take(2), [
      ['added', 'a'],
      ['removed', 'a'],
    ]);
    await gives(collection.removeItemListener(registration), true);
  });
}

scenario('Set', 'items', async ({ client, name }) => {
  const seen = await client.getSet(name);
  await gives(seen.addAll(ITEMS), true);
  await gives(seen.add(ITEMS[0]), false);
  await gives(seen.size(), ITEMS.length);
  await gives(seen.containsAll(ITEMS.slice(0, 10)), true);
  await gives(seen.removeAll(ITEMS.slice(0, 10)), true);
  await gives(seen.contains(ITEMS[0]), false);
  await gives(seen.retainAll(ITEMS.slice(0, 20)), true);
  await holds(seen.toArray(), ITEMS.slice(10, 20));
  await seen.clear();
  await gives(seen.isEmpty(), true);
});

scenario('Queue', 'items', async ({ client, name }) => {
  const jobs = await client.getQueue(name);
  await gives(jobs.offer('a'), true);
  await gives(jobs.addAll([...'bcdefg']), true);
  await gives(jobs.peek(), 'a');
  await gives(jobs.poll(), 'a');
  await gives(jobs.remove('c'), true);
  await gives(jobs.contains('c'), false);
  const drained = [];
  await gives(jobs.drainTo(drained, 2), 2);
  assert.deepEqual(drained, ['b', 'd']);
  await gives(jobs.retainAll(['g', 'e']), true);
  await gives(jobs.toArray(), ['e', 'g']);
  await jobs.clear();
  await gives(jobs.size(), 0);
});

scenario('Queue', 'take blocks until an offer', async ({ client, other, name }) => {
  const jobs = await client.getQueue(name);
  const taking = jobs.take();
  await gives(jobs.poll(200), null);
  await isBlocked(taking);
  await (await other.getQueue(name)).put('job');
  await gives(taking, 'job');
});

scenario('Queue', 'put blocks while it is full', async ({ client }) => {
  await ask('bound bounded 2');
  const jobs = await client.getQueue('bounded');
  await gives(jobs.remainingCapacity(), 2);
  await jobs.addAll(['a', 'b']);
  const putting = jobs.put('c');
  await gives(jobs.offer('d', 200), false);
  await isBlocked(putting);
  await gives(jobs.take(), 'a');
  await putting;
  await gives(jobs.toArray(), ['b', 'c']);
});

// This client hashes all of such a name, where the others hash what follows the @.
scenario('Queue', 'a name with a partition key', async ({ client }) => {
  const jobs = await client.getQueue('jobs@europe');
  await jobs.put('job');
  await gives(jobs.take(), 'job');
});

scenario('List', 'items', async ({ client, name }) => {
  const steps = await client.getList(name);
  await gives(steps.addAll([...'ada']), true);
  await steps.addAt(1, 'b');
  await gives(steps.addAllAt(2, ['c', 'x']), true);
  await gives(steps.set(3, 'y'), 'x');
  await gives(steps.toArray(), [...'abcyda']);
  await gives(steps.indexOf('a'), 0);
  await gives(steps.lastIndexOf('a'), 5);
  await gives(steps.removeAt(3), 'y');
  await gives(steps.remove('a'), true);
  await lists(steps.subList(1, 3), ['c', 'd']);
  await gives(steps.get(3), 'a');
  await assert.rejects(steps.get(4), /ind/i);
  await steps.clear();
  await gives(steps.isEmpty(), true);
});

scenario('MultiMap', 'entries', async ({ client, name }) => {
  const tags = await client.getMultiMap(name);
  await gives(tags.put('a', 1), true);
  await gives(tags.put('a', 1), false);
  await tags.putAll(Object.entries({ a: [2, 3], b: [1] }));
  await holds(tags.get('a'), [1, 2, 3]);
  await gives(tags.size(), 4);
  await gives(tags.valueCount('a'), 3);
  await gives(tags.remove('a', 2), true);
  await gives(tags.containsEntry('a', 2), false);
  await gives(tags.containsValue(3), true);
  await holds(tags.keySet(), ['a', 'b']);
  await holds(tags.values(), [1, 1, 3]);
  await holds(tags.removeAll('a'), [1, 3]);
  await gives(tags.entrySet(), [['b', 1]]);
  await tags.clear();
  await gives(tags.containsKey('b'), false);
});

scenario('MultiMap', 'key locks', async ({ client, other, name }) => {
  const [tags, rival] = [await client.getMultiMap(name), await other.getMultiMap(name)];
  await tags.lock('a');
  await gives(rival.isLocked('a'), true);
  await gives(rival.tryLock('a', 100), false);
  await tags.unlock('a');
  await gives(rival.tryLock('a'), true);
});

scenario('MultiMap', 'listeners', async ({ client, name, inbox }) => {
  const tags = await client.getMultiMap(name);
  const registration = await tags.addEntryListener(inbox.onEntries('added', 'removed'), 'a', true);
  await tags.put('b', 1);
  await tags.put('a', 1);
  await tags.remove('a', 1);
  await gives(inbox.take(2), [
    ['added', 'a', null, 1],
    ['removed', 'a', 1, null],
  ]);
  await gives(tags.removeEntryListener(registration), true);
});

scenario('ReplicatedMap', 'entries', async ({ client, name }) => {
  const rates = await client.getReplicatedMap(name);
  await gives(rates.put('a', 1), null);
  await gives(rates.put('a', 2), 1);
  await rates.putAll(Object.entries({ b: 3, c: 4 }));
  await gives(rates.get('a'), 2);
  await gives(rates.remove('c'), 4);
  await gives(rates.containsKey('c'), false);
  await gives(rates.containsValue(3), true);
  await holds(rates.entrySet(), Object.entries({ a: 2, b: 3 }));
  await rates.clear();
  await gives(rates.size(), 0);
});

scenario('ReplicatedMap', 'time to live', async ({ client, name }) => {
  const rates = await client.getReplicatedMap(name);
  await rates.put('lasting', 2, 3600000);
  await rates.put('a', 1, 1000);
  await eventually(() => rates.get('a'), null);
  await gives(rates.get('lasting'), 2);
});

scenario('ReplicatedMap', 'listeners', async ({ client, name, inbox }) => {
  const rates = await client.getReplicatedMap(name);
  const registration = await rates.addEntryListener(inbox.onEntries('added', 'updated', 'removed'));
  await rates.put('a', 1);
  await rates.put('a', 2);
  await rates.remove('a');
  await gives(inbox.take(3), [
    ['added', 'a', null, 1],
    ['updated', 'a', 1, 2],
    ['removed', 'a', 2, null],
  ]);
  await gives(rates.removeEntryListener(registration), true);
});
