// State to leave in each structure before a fault.

const assert = require('node:assert/strict');
const { Predicates } = require('hazelcast-client');
const { gives, holds, range } = require('./harness');
const { PEOPLE } = require('./people');

/** Each fills the structure of a name, and returns a check that may be run again and again. */
const STATE = {
  async Map({ client, other, name }) {
    const [stock, rival] = [await client.getMap(name), await other.getMap(name)];
    await stock.set(name, 1);
    await stock.lock(name);
    return async () => {
      await gives(stock.get(name), 1);
      await gives(rival.tryLock(name), false);
      await gives(stock.tryLock(name), true);
    };
  },

  async Index({ client, name }) {
    const people = await client.getMap(name);
    await people.addIndex({ type: 'SORTED', attributes: ['age'] });
    await people.putAll(PEOPLE.map((person) => [`${name}-${person.name}`, person]));
    return () => holds(people.valuesWithPredicate(Predicates.greaterThan('age', 70)), PEOPLE.slice(2, 4));
  },

  async Set({ client, name }) {
    const seen = await client.getSet(name);
    await seen.addAll(['a', name]);
    return () => holds(seen.toArray(), ['a', name]);
  },

  async Queue({ client, name }) {
    const jobs = await client.getQueue(name);
    await jobs.addAll([1, 2, 3]);
    await jobs.take();
    return () => gives(jobs.toArray(), [2, 3]);
  },

  async List({ client, name }) {
    const steps = await client.getList(name);
    await steps.addAll([1, 3]);
    await steps.addAt(1, 2);
    return () => gives(steps.toArray(), [1, 2, 3]);
  },

  async MultiMap({ client, name }) {
    const tags = await client.getMultiMap(name);
    await tags.putAll([[name, [1, 2]]]);
    return () => holds(tags.get(name), [1, 2]);
  },

  async ReplicatedMap({ client, name }) {
    const rates = await client.getReplicatedMap(name);
    await rates.put(name, 1);
    return () => gives(rates.get(name), 1);
  },

  async Ringbuffer({ client, name }) {
    const ring = await client.getRingbuffer(name);
    await ring.addAll([1, 2]);
    return () => gives(ring.readOne(1), 2);
  },

  async FencedLock({ client, other, name }) {
    const [lock, rival] = [await client.getCPSubsystem().getLock(name), await other.getCPSubsystem().getLock(name)];
    let fence = await lock.lock();
    return async () => {
      await gives(rival.tryLock(), undefined);
      await lock.unlock(fence);
      const earlier = fence;
      fence = await lock.lock();
      assert(fence.greaterThan(earlier));
    };
  },

  async AtomicLong({ client, name }) {
    const count = await client.getCPSubsystem().getAtomicLong(name);
    await count.set(7);
    return () => gives(count.get().then(Number), 7);
  },

  async AtomicReference({ client, name }) {
    const leader = await client.getCPSubsystem().getAtomicReference(name);
    await leader.set('ada');
    return () => gives(leader.get(), 'ada');
  },

  async Semaphore({ client, name }) {
    const seats = await client.getCPSubsystem().getSemaphore(name);
    await seats.init(3);
    await seats.acquire();
    return () => gives(seats.availablePermits(), 2);
  },

  async CountDownLatch({ client, name }) {
    const latch = await client.getCPSubsystem().getCountDownLatch(name);
    await latch.trySetCount(3);
    await latch.countDown();
    return () => gives(latch.getCount(), 2);
  },

  async FlakeIdGenerator({ client, name }) {
    const generator = await client.getFlakeIdGenerator(name);
    const issued = [String(await generator.newId())];
    return async () => {
      // More than the client fetches at a time.
      for (const _ of range(150)) issued.push(String(await generator.newId()));
      assert.equal(new Set(issued).size, issued.length);
    };
  },

  async PNCounter({ client, name }) {
    const likes = await client.getPNCounter(name);
    await likes.addAndGet(7);
    return () => gives(likes.get().then(Number), 7);
  },

  async Catalog({ client, name }) {
    const datasets = await client.getMap('catalog:survivors');
    await datasets.put(name, 'soil');
    return () => gives(datasets.get(name), 'soil');
  },
};

module.exports = { STATE };
