// Map: entries, expiry, key locks, listeners and the near cache.

const assert = require('node:assert/strict');
const { IllegalMonitorStateError, LockContext, Predicates } = require('hazelcast-client');
const { connect, eventually, gives, holds, isBlocked, range, scenario } = require('../harness');
const { json } = require('../people');

const SQUARES = range(300).map((number) => [number, number * number]);

/** A scenario that gets a map as `stock`, and the same map through another client as `rival`. */
function mapScenario(title, body) {
  scenario('Map', title, async ({ client, other, name, inbox }) =>
    body({ stock: await client.getMap(name), rival: await other.getMap(name), inbox }),
  );
}

mapScenario('single entries', async ({ stock }) => {
  await gives(stock.put('nuts', 1), null);
  await gives(stock.put('nuts', 2), 1);
  await gives(stock.putIfAbsent('nuts', 3), 2);
  await gives(stock.replace('nuts', 3), 2);
  await gives(stock.replaceIfSame('nuts', 1, 4), false);
  await gives(stock.replaceIfSame('nuts', 3, 5), true);
  await gives(stock.containsKey('nuts'), true);
  await gives(stock.containsValue(5), true);
  await gives(stock.remove('nuts', 4), false);
  await gives(stock.remove('nuts'), 5);
  await stock.putTransient('nuts', 6);
  await gives(stock.get('nuts'), 6);
  await stock.delete('nuts');
  await gives(stock.isEmpty(), true);
});

mapScenario('bulk calls', async ({ stock }) => {
  await stock.putAll(SQUARES.slice(0, 100));
  await stock.setAll(SQUARES.slice(100));
  await gives(stock.size(), SQUARES.length);
  await holds(stock.getAll([2, 3, -1]), SQUARES.slice(2, 4));
  await holds(stock.entrySet(), SQUARES);
  await holds(stock.keySet(), range(300));
  await holds(stock.values(), new Map(SQUARES).values());
  await stock.clear();
  await gives(stock.isEmpty(), true);
});

mapScenario('time to live', async ({ stock, inbox }) => {
  await stock.addEntryListener(inbox.onEntries('expired'), undefined, true);
  await stock.put('reprieved', 1, 2000);
  await gives(stock.setTtl('reprieved', 600_000), true);
  await stock.put('brief', 2, 2000);
  await gives(stock.get('brief'), 2);
  await gives(inbox.take(1), [['expired', 'brief', 2, null]]);
  await gives(stock.getAll(['reprieved', 'brief']), [['reprieved', 1]]);
});

mapScenario('reads keep an idle entry alive', async ({ stock, inbox }) => {
  await stock.addEntryListener(inbox.onEntries('expired'), undefined, true);
  await stock.put('read', 1, 0, 2000);
  await stock.put('idle', 2, 0, 3000);
  await eventually(async () => [inbox.heard.length, await stock.get('read')], [1, 1]);
  await gives(inbox.take(1), [['expired', 'idle', 2, null]]);
  await gives(inbox.take(1), [['expired', 'read', 1, null]]);
});

mapScenario('entry views', async ({ stock }) => {
  await gives(stock.getEntryView('nuts'), null);
  await stock.put('nuts', 1);
  const first = await stock.getEntryView('nuts');
  await stock.put('nuts', 2, 600_000, 900_000);
  const view = await stock.getEntryView('nuts');
  assert.deepEqual([view.key, view.value, view.ttl.toNumber(), view.maxIdle.toNumber()], ['nuts', 2, 600_000, 900_000]);
  assert(view.version.greaterThan(first.version));
  assert(Math.abs(view.expirationTime.toNumber() - Date.now() - 600_000) < 30_000);
});

mapScenario('evict', async ({ stock, inbox }) => {
  await stock.addEntryListener(inbox.onEntries('evicted', 'mapEvicted'), undefined, true);
  await stock.putAll(Object.entries({ nuts: 1, bolts: 2, locked: 3 }));
  await gives(stock.evict('nuts'), true);
  await gives(stock.evict('nuts'), false);
  await gives(inbox.take(1), [['evicted', 'nuts', 1, null]]);
  await stock.lock('locked');
  await stock.evictAll();
  await gives(inbox.take(1), [['mapEvicted', null, null, null]]);
  await gives(stock.keySet(), ['locked']);
});

mapScenario('key locks', async ({ stock, rival }) => {
  await stock.lock('nuts');
  await gives(stock.tryLock('nuts'), true);
  await gives(rival.tryLock('nuts', 100), false);
  await assert.rejects(rival.unlock('nuts'), IllegalMonitorStateError);
  await stock.unlock('nuts');
  await gives(rival.isLocked('nuts'), true);
  await stock.unlock('nuts');
  await gives(rival.tryLock('nuts'), true);
  await stock.forceUnlock('nuts');
  await gives(stock.isLocked('nuts'), false);
});

mapScenario('lock contexts of one client exclude each other', async ({ stock }) => {
  await stock.set('nuts', 0);
  const increment = async () => {
    await stock.lock('nuts');
    await stock.set('nuts', (await stock.get('nuts')) + 1);
    await stock.unlock('nuts');
  };
  await Promise.all(range(20).map(() => LockContext.run(increment)));
  await gives(stock.get('nuts'), 20);
});

mapScenario('a lease ends and a waiter gets the lock', async ({ stock, rival }) => {
  const began = performance.now();
  await stock.lock('nuts', 1000);
  await rival.lock('nuts');
  assert(performance.now() - began > 900);
  await assert.rejects(stock.unlock('nuts'), IllegalMonitorStateError);
});

mapScenario('a write waits for the lock', async ({ stock, rival }) => {
  await stock.lock('nuts');
  const waiting = rival.put('nuts', 'later');
  await gives(rival.tryLock('nuts', 200), false);
  await isBlocked(waiting);
  await stock.put('nuts', 'sooner');
  await stock.unlock('nuts');
  await gives(waiting, 'sooner');
});

mapScenario('try put and try remove', async ({ stock, rival }) => {
  await stock.lock('nuts');
  await gives(stock.tryPut('nuts', 1, 0), true);
  await gives(rival.tryPut('nuts', 2, 100), false);
  await gives(rival.tryRemove('nuts', 100), false);
  await gives(rival.get('nuts'), 1);
  await stock.unlock('nuts');
  await gives(rival.tryRemove('nuts', 0), true);
  await gives(stock.isEmpty(), true);
});

mapScenario('listeners', async ({ stock, inbox }) => {
  const listener = inbox.onEntries('added', 'updated', 'removed', 'mapCleared');
  const registration = await stock.addEntryListener(listener, undefined, true);
  await stock.set('nuts', 1);
  await stock.set('nuts', 2);
  await stock.remove('nuts');
  await stock.set('nuts', 3);
  await gives(inbox.take(4), [
    ['added', 'nuts', null, 1],
    ['updated', 'nuts', 1, 2],
    ['removed', 'nuts', 2, null],
    ['added', 'nuts', null, 3],
  ]);
  await stock.clear();
  await gives(inbox.take(1), [['mapCleared', null, null, null]]);
  await gives(stock.removeEntryListener(registration), true);
});

mapScenario('listeners by key without values', async ({ stock, inbox }) => {
  await stock.addEntryListener(inbox.onEntries('added', 'removed'), 7, false);
  await stock.putAll(SQUARES);
  await stock.remove(7);
  await gives(inbox.take(2), [
    ['added', 7, null, null],
    ['removed', 7, null, null],
  ]);
});

mapScenario('listeners by predicate', async ({ stock, inbox }) => {
  const plenty = Predicates.greaterThan('this', 10);
  await stock.addEntryListenerWithPredicate(inbox.onEntries('added', 'updated'), plenty, undefined, true);
  for (const count of [1, 20, 2, 30]) await stock.set('nuts', count);
  await gives(inbox.take(2), [
    ['updated', 'nuts', 1, 20],
    ['updated', 'nuts', 2, 30],
  ]);
});

scenario('NearCache', 'writes of another client invalidate', async ({ client, name }) => {
  const stock = await client.getMap(name);
  const near = await (await connect({ nearCaches: { [name]: { inMemoryFormat: 'OBJECT' } } })).getMap(name);
  for (const [write, expected] of [
    [() => stock.set('nuts', json(2)), json(2)],
    [() => stock.delete('nuts'), null],
    [() => stock.clear(), null],
  ]) {
    await stock.set('nuts', json(1));
    await eventually(() => near.get('nuts'), json(1));
    // Only the cache gives the same object twice.
    await eventually(async () => Object.is(await near.get('nuts'), await near.get('nuts')));
    await write();
    await eventually(() => near.get('nuts'), expected);
  }
});
