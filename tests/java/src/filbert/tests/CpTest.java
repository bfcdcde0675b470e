package filbert.tests;

import static filbert.tests.Checks.assertWaits;
import static filbert.tests.Checks.eventually;
import static filbert.tests.Checks.inThread;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.hazelcast.client.impl.clientside.HazelcastClientProxy;
import com.hazelcast.client.impl.protocol.ClientMessage;
import com.hazelcast.client.impl.protocol.codec.CPGroupCreateCPGroupCodec;
import com.hazelcast.client.impl.protocol.codec.CPSessionCloseSessionCodec;
import com.hazelcast.client.impl.protocol.codec.FencedLockGetLockOwnershipCodec;
import com.hazelcast.client.impl.spi.impl.ClientInvocation;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.cp.CPMap;
import com.hazelcast.cp.CPSubsystem;
import com.hazelcast.cp.IAtomicLong;
import com.hazelcast.cp.IAtomicReference;
import com.hazelcast.cp.ICountDownLatch;
import com.hazelcast.cp.ISemaphore;
import com.hazelcast.cp.internal.RaftGroupId;
import com.hazelcast.cp.lock.FencedLock;
import com.hazelcast.cp.lock.exception.LockOwnershipLostException;
import filbert.tests.Code.OutOfStock;
import filbert.tests.Code.Person;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.api.function.Executable;

@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class CpTest {
    @AutoClose
    private final Cluster cluster = Cluster.safe(3, "--set", "structure.plain*.semaphore.sessions=false");
    private final HazelcastInstance client = cluster.client();
    private final CPSubsystem cp = client.getCPSubsystem();
    private final CPSubsystem other = cluster.client().getCPSubsystem();

    private ClientMessage send(ClientMessage request) {
        return new ClientInvocation(((HazelcastClientProxy) client).client, request, null).invoke().joinInternal();
    }

    /** Ends the session that holds a lock, as a member does when its heartbeats stop. */
    private void endSessionOf(String lock, String group) {
        RaftGroupId id =
            CPGroupCreateCPGroupCodec.decodeResponse(send(CPGroupCreateCPGroupCodec.encodeRequest(lock + "@" + group)));
        long session = FencedLockGetLockOwnershipCodec
            .decodeResponse(send(FencedLockGetLockOwnershipCodec.encodeRequest(id, lock))).sessionId;
        assertTrue(CPSessionCloseSessionCodec.decodeResponse(
            send(CPSessionCloseSessionCodec.encodeRequest(id, session))));
    }

    @Test
    void anAtomicLongCounts() {
        IAtomicLong number = cp.getAtomicLong("number");
        assertEquals(1, number.incrementAndGet());
        assertEquals(1, number.getAndAdd(4));
        assertEquals(4, number.decrementAndGet());
        assertFalse(number.compareAndSet(3, 9));
        assertTrue(number.compareAndSet(4, 9));
        assertEquals(9, number.getAndSet(Long.MIN_VALUE));
        assertEquals(Long.MIN_VALUE + 2, number.addAndGetAsync(2).toCompletableFuture().join());
        assertEquals(Long.MIN_VALUE + 2, other.getAtomicLong("number@default").get());
        assertEquals(0, other.getAtomicLong("number@elsewhere").get());
    }

    @Test
    void functionsRunOnAnAtomicLong() {
        IAtomicLong number = cp.getAtomicLong("altered");
        number.set(3);
        number.alter(value -> value * 2);
        assertEquals(7, number.alterAndGet(value -> value + 1));
        assertEquals(7, number.getAndAlter(value -> -value));
        assertEquals("is -7", number.apply(value -> "is " + value));
        assertThrows(OutOfStock.class, () -> number.alter(value -> {
            throw new OutOfStock("no");
        }));
        assertEquals(-7, number.get());
    }

    @Test
    void concurrentFunctionsLoseNothing() throws Exception {
        List<Future<List<Long>>> threads = Stream.of(cp, cp, other, other).map(each -> each.getAtomicLong("contended"))
            .map(number -> inThread(
                () -> IntStream.range(0, 100).mapToObj(i -> number.alterAndGet(value -> value + 1)).toList()))
            .toList();
        for (Future<?> thread : threads) {
            thread.get();
        }
        assertEquals(400, cp.getAtomicLong("contended").get());
    }

    @Test
    void anAtomicReferenceHoldsAnObject() {
        IAtomicReference<Person> reference = cp.getAtomicReference("reference");
        Person ada = new Person("Ada", 36);
        assertTrue(reference.isNull());
        assertTrue(reference.compareAndSet(null, ada));
        assertFalse(reference.compareAndSet(null, ada));
        assertTrue(other.getAtomicReference("reference").contains(ada));
        assertEquals(ada, reference.getAndSet(new Person("Bob", 1)));
        reference.clear();
        assertNull(reference.get());
    }

    @Test
    void functionsRunOnAnAtomicReference() {
        IAtomicReference<String> text = cp.getAtomicReference("text");
        assertEquals("null!", text.alterAndGet(value -> value + "!"));
        assertEquals(5, text.<Integer>apply(String::length));
        assertEquals("null!", text.getAndAlter(value -> null));
        assertTrue(text.isNull());
    }

    @Test
    void aLatchOpensAtZero() throws Exception {
        ICountDownLatch latch = cp.getCountDownLatch("latch");
        assertTrue(latch.trySetCount(2));
        assertFalse(latch.trySetCount(5));
        Future<Boolean> waiter = inThread(() -> other.getCountDownLatch("latch").await(60, SECONDS));
        latch.countDown();
        assertEquals(1, latch.getCount());
        assertFalse(latch.await(50, MILLISECONDS));
        latch.countDown();
        assertTrue(waiter.get());
        assertTrue(latch.trySetCount(1));
    }

    @Test
    void aLockIsReentrantAndBelongsToOneThread() throws Exception {
        FencedLock lock = cp.getLock("reentrant");
        long fence = lock.lockAndGetFence();
        assertEquals(fence, lock.tryLockAndGetFence());
        assertEquals(fence, lock.getFence());
        assertEquals(2, lock.getLockCount());
        assertFalse(inThread(lock::tryLock).get());
        assertFalse(inThread(lock::isLockedByCurrentThread).get());
        assertFalse(other.getLock("reentrant").tryLock(50, MILLISECONDS));
        assertThrows(IllegalMonitorStateException.class, other.getLock("reentrant")::unlock);
        lock.unlock();
        assertTrue(lock.isLockedByCurrentThread());
        lock.unlock();
        assertFalse(lock.isLocked());
        assertThrows(IllegalMonitorStateException.class, lock::unlock);
        assertThrows(IllegalMonitorStateException.class, lock::getFence);
    }

    @Test
    void aWaiterGetsTheLockWithAHigherFence() throws Exception {
        FencedLock lock = cp.getLock("handed-on");
        long fence = lock.lockAndGetFence();
        Future<Long> waiter = inThread(other.getLock("handed-on")::lockAndGetFence);
        assertWaits(waiter);
        lock.unlock();
        assertTrue(waiter.get() > fence);
    }

    @Test
    void anInterruptedWaiterKeepsNeitherLockNorPermit() throws Exception {
        FencedLock lock = cp.getLock("interrupted");
        ISemaphore semaphore = cp.getSemaphore("interrupted");
        lock.lock();
        semaphore.init(1);
        semaphore.acquire();
        CountDownLatch interrupted = new CountDownLatch(2);
        for (Executable wait : List.<Executable>of(lock::lockInterruptibly, semaphore::acquire)) {
            CountDownLatch started = new CountDownLatch(1);
            Future<?> waiter = inThread(() -> {
                started.countDown();
                assertThrows(InterruptedException.class, wait);
                interrupted.countDown();
                return null;
            });
            started.await();
            assertWaits(waiter);
            waiter.cancel(true);
        }
        interrupted.await();
        lock.unlock();
        semaphore.release();
        assertTrue(other.getLock("interrupted").tryLock(60, SECONDS));
        assertTrue(other.getSemaphore("interrupted").tryAcquire(60, SECONDS));
    }

    @Test
    void aShutdownFreesLocksAndPermits() throws Exception {
        HazelcastInstance leaver = cluster.client();
        leaver.getCPSubsystem().getLock("left").lock();
        cp.getSemaphore("left-permits@pool").init(2);
        leaver.getCPSubsystem().getSemaphore("left-permits@pool").acquire(2);
        leaver.shutdown();
        assertFalse(cp.getLock("left").isLocked());
        assertEquals(2, cp.getSemaphore("left-permits@pool").availablePermits());
    }

    @Test
    void aLostSessionIsReportedOnceByWhicheverCallComesNext() {
        FencedLock lock = cp.getLock("lost@fragile");
        List<Consumer<FencedLock>> calls = List.of(FencedLock::unlock, FencedLock::lock, FencedLock::tryLock,
            FencedLock::getFence, FencedLock::isLockedByCurrentThread);
        long lastFence = FencedLock.INVALID_FENCE;
        for (Consumer<FencedLock> call : calls) {
            long fence = lock.lockAndGetFence();
            assertTrue(fence > lastFence);
            lastFence = fence;
            endSessionOf("lost", "fragile");
            assertThrows(LockOwnershipLostException.class, () -> call.accept(lock));
            assertFalse(lock.isLocked());
        }
    }

    @Test
    void aLostSessionGivesItsPermitsBack() throws Exception {
        ISemaphore semaphore = cp.getSemaphore("permits@brittle");
        semaphore.init(1);
        semaphore.acquire();
        cp.getLock("marker@brittle").lock();
        endSessionOf("marker", "brittle");
        eventually("the permit", () -> semaphore.availablePermits() == 1);
        assertThrows(IllegalStateException.class, semaphore::release);
        assertTrue(semaphore.tryAcquire());
    }

    @Test
    void onlyTheHolderReleasesPermitsWithSessions() throws Exception {
        ISemaphore semaphore = cp.getSemaphore("permits");
        assertTrue(semaphore.init(3));
        assertFalse(semaphore.init(9));
        semaphore.acquire(2);
        assertFalse(semaphore.tryAcquire(2, 50, MILLISECONDS));
        assertThrows(IllegalStateException.class, other.getSemaphore("permits")::release);
        Future<Boolean> waiter = inThread(() -> other.getSemaphore("permits").tryAcquire(2, 60, SECONDS));
        assertWaits(waiter);
        semaphore.release();
        assertTrue(waiter.get());
        semaphore.increasePermits(5);
        semaphore.reducePermits(1);
        assertEquals(4, semaphore.drainPermits());
        assertEquals(0, semaphore.availablePermits());
    }

    @Test
    void withoutSessionsAnyoneReleasesAndPermitsOutliveTheirHolder() throws Exception {
        ISemaphore semaphore = cp.getSemaphore("plain");
        semaphore.init(2);
        HazelcastInstance leaver = cluster.client();
        leaver.getCPSubsystem().getSemaphore("plain").acquire(2);
        leaver.shutdown();
        assertFalse(semaphore.tryAcquire());
        semaphore.release(3);
        assertEquals(3, other.getSemaphore("plain").drainPermits());
    }

    @Test
    void aCpMapIsApartFromTheMapOfItsName() {
        CPMap<String, Integer> map = cp.getMap("ledger");
        assertNull(map.put("a", 1));
        assertEquals(1, map.put("a", 2));
        assertEquals(2, map.putIfAbsent("a", 3));
        assertNull(map.putIfAbsent("b", 3));
        assertFalse(map.compareAndSet("a", 1, 4));
        assertTrue(map.compareAndSet("a", 2, 4));
        map.set("c", 5);
        assertEquals(4, other.getMap("ledger").get("a"));
        assertNull(other.getMap("ledger@elsewhere").get("a"));
        assertEquals(0, client.getMap("ledger").size());
        assertEquals(3, map.remove("b"));
        map.delete("c");
        assertNull(map.get("b"));
        assertNull(map.get("c"));
    }
}
