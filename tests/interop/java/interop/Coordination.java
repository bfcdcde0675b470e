package interop;

import static interop.Harness.DEADLINE_SECONDS;
import static interop.Harness.HAS_CP;
import static interop.Harness.connect;
import static interop.Harness.inBackground;
import static interop.Harness.scenario;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.hazelcast.cardinality.CardinalityEstimator;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.cp.IAtomicLong;
import com.hazelcast.cp.IAtomicReference;
import com.hazelcast.cp.ICountDownLatch;
import com.hazelcast.cp.ISemaphore;
import com.hazelcast.cp.lock.FencedLock;
import com.hazelcast.crdt.pncounter.PNCounter;
import com.hazelcast.spi.exception.DistributedObjectDestroyedException;
import java.util.List;
import java.util.concurrent.Future;
import java.util.stream.Stream;

/** Locks, counters, semaphores, latches and ids. */
final class Coordination {
    private Coordination() {}

    static void run() {
        if (HAS_CP) {
            locks();
            atomics();
            semaphoresAndLatches();
        } else {
            scenario("Refusal", "the client itself refuses the CP calls", s ->
                    assertThatThrownBy(() -> s.client().getCPSubsystem().getLock(s.name()))
                            .isInstanceOf(UnsupportedOperationException.class)
                            .hasMessageContaining("Enterprise"));
        }
        idsAndCounters();
    }

    private static void locks() {
        scenario("FencedLock", "reentry and rising fences", s -> {
            FencedLock lock = s.client().getCPSubsystem().getLock(s.name());
            FencedLock rival = s.other().getCPSubsystem().getLock(s.name());
            long fence = lock.lockAndGetFence();
            assertThat(fence).isPositive().isEqualTo(lock.lockAndGetFence()).isEqualTo(lock.getFence());
            assertThat(lock.getLockCount()).isEqualTo(2);
            assertThat(inBackground(lock::tryLock).get()).as("another thread's try").isFalse();
            assertThat(rival.tryLock(100, MILLISECONDS)).isFalse();
            assertThatThrownBy(rival::unlock).isInstanceOf(IllegalMonitorStateException.class);
            lock.unlock();
            assertThat(lock.isLockedByCurrentThread()).isTrue();
            lock.unlock();
            assertThat(rival.isLocked()).isFalse();
            assertThat(rival.lockAndGetFence()).isGreaterThan(fence);
        });
        scenario("FencedLock", "a waiter gets it when the holder shuts down", s -> {
            HazelcastInstance holder = connect();
            long fence = holder.getCPSubsystem().getLock(s.name()).lockAndGetFence();
            FencedLock lock = s.client().getCPSubsystem().getLock(s.name());
            Future<Long> waiting = inBackground(() -> lock.tryLockAndGetFence(10, SECONDS));
            assertThat(lock.tryLock(100, MILLISECONDS)).isFalse();
            holder.shutdown();
            assertThat(waiting.get()).isGreaterThan(fence);
        });
    }

    private static void atomics() {
        scenario("AtomicLong", "arithmetic", s -> {
            IAtomicLong count = s.client().getCPSubsystem().getAtomicLong(s.name());
            assertThat(count.incrementAndGet()).isEqualTo(1);
            assertThat(count.getAndAdd(1L << 40)).isEqualTo(1);
            assertThat(count.getAndSet(5)).isEqualTo((1L << 40) + 1);
            assertThat(count.compareAndSet(4, 6)).isFalse();
            assertThat(count.compareAndSet(5, 7)).isTrue();
            assertThat(count.get()).isEqualTo(7);
            count.destroy();
            assertThatThrownBy(count::get).isInstanceOf(DistributedObjectDestroyedException.class);
        });
        scenario("AtomicReference", "values", s -> {
            IAtomicReference<String> leader = s.client().getCPSubsystem().getAtomicReference(s.name());
            assertThat(leader.compareAndSet(null, "ada")).isTrue();
            assertThat(leader.compareAndSet("alan", "grace")).isFalse();
            assertThat(leader.getAndSet("tony")).isEqualTo("ada");
            assertThat(leader.contains("tony")).isTrue();
            leader.clear();
            assertThat(leader.isNull()).isTrue();
        });
    }

    private static void semaphoresAndLatches() {
        scenario("Semaphore", "permits", s -> {
            ISemaphore seats = s.client().getCPSubsystem().getSemaphore(s.name());
            ISemaphore rival = s.other().getCPSubsystem().getSemaphore(s.name());
            assertThat(seats.init(3)).isTrue();
            assertThat(seats.init(9)).isFalse();
            seats.acquire(2);
            assertThat(seats.tryAcquire(2, 100, MILLISECONDS)).isFalse();
            seats.increasePermits(2);
            seats.reducePermits(1);
            assertThat(seats.drainPermits()).isEqualTo(2);
            Future<Boolean> waiting = inBackground(() -> rival.tryAcquire(3, DEADLINE_SECONDS, SECONDS));
            seats.release(4);
            assertThat(waiting.get()).isTrue();
            assertThat(seats.availablePermits()).isEqualTo(1);
        });
        scenario("Semaphore", "permits return when their holder shuts down", s -> {
            ISemaphore seats = s.client().getCPSubsystem().getSemaphore(s.name());
            HazelcastInstance holder = connect();
            seats.init(2);
            holder.getCPSubsystem().getSemaphore(s.name()).acquire(2);
            assertThat(seats.availablePermits()).isZero();
            holder.shutdown();
            assertThat(seats.tryAcquire(2, 10, SECONDS)).isTrue();
        });
        scenario("CountDownLatch", "it opens at zero", s -> {
            ICountDownLatch latch = s.client().getCPSubsystem().getCountDownLatch(s.name());
            ICountDownLatch watched = s.other().getCPSubsystem().getCountDownLatch(s.name());
            assertThat(latch.trySetCount(2)).isTrue();
            assertThat(latch.trySetCount(5)).isFalse();
            Future<Boolean> waiting = inBackground(() -> watched.await(DEADLINE_SECONDS, SECONDS));
            latch.countDown();
            assertThat(latch.await(100, MILLISECONDS)).isFalse();
            assertThat(latch.getCount()).isEqualTo(1);
            assertThat(waiting).isNotDone();
            latch.countDown();
            assertThat(waiting.get()).isTrue();
        });
    }

    private static void idsAndCounters() {
        scenario("FlakeIdGenerator", "ids are unique", s -> {
            List<Long> ids = Stream.of(s.client(), s.other())
                    .map(client -> client.getFlakeIdGenerator(s.name()))
                    .flatMap(generator -> Stream.generate(generator::newId).limit(500))
                    .toList();
            assertThat(ids).doesNotHaveDuplicates().allMatch(id -> id > 0);
        });
        scenario("CardinalityEstimator", "counts distinct items until it is destroyed", s -> {
            CardinalityEstimator visitors = s.client().getCardinalityEstimator(s.name());
            assertThat(visitors.estimate()).isZero();
            for (int visit = 0; visit < 2000; visit++) {
                visitors.add("visitor-" + visit % 1000);
            }
            assertThat(s.other().getCardinalityEstimator(s.name()).estimate()).isBetween(970L, 1030L);
            visitors.destroy();
            assertThat(s.client().getCardinalityEstimator(s.name()).estimate()).isZero();
        });
        scenario("PNCounter", "arithmetic", s -> {
            PNCounter likes = s.client().getPNCounter(s.name());
            assertThat(likes.addAndGet(5)).isEqualTo(5);
            assertThat(likes.getAndSubtract(7)).isEqualTo(5);
            assertThat(likes.incrementAndGet()).isEqualTo(-1);
            assertThat(s.other().getPNCounter(s.name()).get()).isEqualTo(-1);
        });
    }
}
