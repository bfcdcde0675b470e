// Locks, counters, semaphores, latches and ids.

const assert = require('node:assert/strict');
const { DEADLINE_MS, connect, gives, holds, isBlocked, range, scenario } = require('../harness');

// This client's lock is not reentrant: each call is a new owner.
scenario('FencedLock', 'exclusion and rising fences', async ({ client, other, name }) => {
  const [lock, rival] = [await client.getCPSubsystem().getLock(name), await other.getCPSubsystem().getLock(name)];
  const fence = await lock.lock();
  assert(fence.greaterThan(0));
  await gives(lock.tryLock(), undefined);
  await gives(rival.tryLock(100), undefined);
  await lock.unlock(fence);
  await gives(rival.isLocked(), false);
  assert((await rival.lock()).greaterThan(fence));
});

scenario('FencedLock', 'a waiter gets it when the holder shuts down', async ({ client, name }) => {
  const holder = await connect();
  const fence = await (await holder.getCPSubsystem().getLock(name)).lock();
  const lock = await client.getCPSubsystem().getLock(name);
  const waiting = lock.tryLock(10_000);
  await gives(lock.isLocked(), true);
  await isBlocked(waiting);
  await holder.shutdown();
  assert((await waiting).greaterThan(fence));
});

scenario('AtomicLong', 'arithmetic', async ({ client, name }) => {
  const count = await client.getCPSubsystem().getAtomicLong(name);
  await gives(count.incrementAndGet().then(Number), 1);
  await gives(count.getAndAdd(2 ** 40).then(Number), 1);
  await gives(count.getAndSet(5).then(Number), 2 ** 40 + 1);
  await gives(count.compareAndSet(4, 6), false);
  await gives(count.compareAndSet(5, 0), true);
  await holds(Promise.all(range(200).map(() => count.getAndIncrement().then(Number))), range(200));
});

scenario('AtomicReference', 'values', async ({ client, name }) => {
  const leader = await client.getCPSubsystem().getAtomicReference(name);
  await gives(leader.compareAndSet(null, 'ada'), true);
  await gives(leader.compareAndSet('alan', 'grace'), false);
  await gives(leader.getAndSet('tony'), 'ada');
  await gives(leader.contains('tony'), true);
  await leader.clear();
  await gives(leader.isNull(), true);
});

scenario('Semaphore', 'permits', async ({ client, other, name }) => {
  const seats = await client.getCPSubsystem().getSemaphore(name);
  await gives(seats.init(3), true);
  await gives(seats.init(9), false);
  await seats.acquire(2);
  await gives(seats.tryAcquire(2, 100), false);
  await seats.increasePermits(2);
  await seats.reducePermits(1);
  await gives(seats.drainPermits(), 2);
  const waiting = (await other.getCPSubsystem().getSemaphore(name)).tryAcquire(3, DEADLINE_MS);
  await seats.release(4);
  await gives(waiting, true);
  await gives(seats.availablePermits(), 1);
});

scenario('Semaphore', 'permits return when their holder shuts down', async ({ client, name }) => {
  const [seats, holder] = [await client.getCPSubsystem().getSemaphore(name), await connect()];
  await seats.init(2);
  await (await holder.getCPSubsystem().getSemaphore(name)).acquire(2);
  await gives(seats.availablePermits(), 0);
  await holder.shutdown();
  await gives(seats.tryAcquire(2, 10_000), true);
});

scenario('CountDownLatch', 'it opens at zero', async ({ client, other, name }) => {
  const latch = await client.getCPSubsystem().getCountDownLatch(name);
  await gives(latch.trySetCount(2), true);
  await gives(latch.trySetCount(5), false);
  const waiting = (await other.getCPSubsystem().getCountDownLatch(name)).await(DEADLINE_MS);
  await latch.countDown();
  await gives(latch.await(100), false);
  await gives(latch.getCount(), 1);
  await isBlocked(waiting);
  await latch.countDown();
  await gives(waiting, true);
});

scenario('FlakeIdGenerator', 'ids are unique', async ({ client, other, name }) => {
  const generators = [await client.getFlakeIdGenerator(name), await other.getFlakeIdGenerator(name)];
  const ids = new Set();
  for (const turn of range(1000)) ids.add(String(await generators[turn % 2].newId()));
  assert.equal(ids.size, 1000);
});

scenario('PNCounter', 'arithmetic', async ({ client, other, name }) => {
  const likes = await client.getPNCounter(name);
  await gives(likes.addAndGet(5).then(Number), 5);
  await gives(likes.getAndSubtract(7).then(Number), 5);
  await gives(likes.incrementAndGet().then(Number), -1);
  await gives((await other.getPNCounter(name)).get().then(Number), -1);
});
