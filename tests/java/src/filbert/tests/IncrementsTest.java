package filbert.tests;

import static filbert.tests.Checks.eventually;
import static filbert.tests.Checks.inThread;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.core.IndeterminateOperationStateException;
import com.hazelcast.map.EntryProcessor;
import com.hazelcast.map.IMap;
import com.hazelcast.spi.exception.TargetDisconnectedException;
import java.util.ArrayDeque;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Eight threads increment one key while members and workers are killed.
 *
 * <p>A total alone would let a doubled call hide behind an unknown one that was never applied. So the value also has
 * each thread's last call, and every answer says which call of that thread was applied before it.
 */
@Tag("faults")
class IncrementsTest {
    private static final int INCREMENTS = Integer.getInteger("tests.increments");
    private static final int ROUNDS = Math.max(2, INCREMENTS / 10_000);
    private static final int THREADS = 8;
    private static final int TOTAL = THREADS;
    private static final String KEY = "counter";

    @AutoClose
    private final Cluster cluster = Cluster.safe(3);
    private final Set<Integer> totals = ConcurrentHashMap.newKeySet();
    private final AtomicInteger unknown = new AtomicInteger();
    private final AtomicInteger unknownButApplied = new AtomicInteger();
    private volatile boolean isOver;

    /** Returns the value that it found. */
    record Increment(int thread, int call) implements EntryProcessor<String, int[], int[]> {
        @Override
        public int[] process(Map.Entry<String, int[]> entry) {
            int[] before = entry.getValue();
            int[] after = before.clone();
            after[thread] = call;
            after[TOTAL]++;
            entry.setValue(after);
            return before;
        }
    }

    @ParameterizedTest(name = "the caller is a worker: {0}")
    @ValueSource(booleans = {true, false})
    @Timeout(value = 20, unit = TimeUnit.MINUTES)
    void noneIsLostOrDoubled(boolean isWorker) throws Exception {
        Queue<Child> workers = new ArrayDeque<>(List.of(cluster.worker(), cluster.worker()));
        HazelcastInstance client = isWorker ? cluster.client() : cluster.caller();
        IMap<String, int[]> map = client.getMap("counters");
        map.set(KEY, new int[THREADS + 1]);
        long start = System.nanoTime();
        List<Future<Void>> threads = IntStream.range(0, THREADS).mapToObj(i -> inThread(() -> count(map, i))).toList();
        try {
            for (int round = 0; round < ROUNDS; round++) {
                untilCounted((2 * round + 1) * INCREMENTS / (2 * ROUNDS + 1), threads);
                // The key's primary goes in every other round, and in the rest the oldest member.
                cluster.kill(round % 2 == 0 ? cluster.ownerOf(client, KEY) : cluster.members().get(0));
                cluster.addMember();
                cluster.untilSafe();
                untilCounted((2 * round + 2) * INCREMENTS / (2 * ROUNDS + 1), threads);
                workers.remove().kill();
                workers.add(cluster.worker());
            }
            untilCounted(INCREMENTS, threads);
        } finally {
            isOver = true;
        }
        for (Future<Void> thread : threads) {
            thread.get();
        }

        int total = map.get(KEY)[TOTAL];
        System.out.printf("%d acknowledged, %d unknown, counter %d; %d members and as many workers killed; %d s%n",
            totals.size(), unknown.get(), total, ROUNDS, TimeUnit.NANOSECONDS.toSeconds(System.nanoTime() - start));
        assertTrue(total >= totals.size() + unknownButApplied.get(), "increments were lost");
        assertTrue(total <= totals.size() + unknown.get(), "increments were doubled");
    }

    /** Waits for this many increments, and for some more in any case. A thread that has failed ends the test. */
    private void untilCounted(int count, List<Future<Void>> threads) throws Exception {
        int goal = Math.max(count, totals.size() + 100);
        while (totals.size() < goal) {
            int before = totals.size();
            eventually("an increment", () -> totals.size() > before || threads.stream().anyMatch(Future::isDone));
            for (Future<Void> thread : threads) {
                if (thread.isDone()) {
                    thread.get();
                }
            }
        }
    }

    private Void count(IMap<String, int[]> map, int thread) {
        Set<Integer> inDoubt = new HashSet<>();
        int acknowledged = 0;
        for (int call = 1; !isOver; call++) {
            try {
                int[] before = map.executeOnKey(KEY, new Increment(thread, call));
                assertTrue(totals.add(before[TOTAL]), "two calls found the same total");
                if (inDoubt.remove(before[thread])) {
                    unknownButApplied.incrementAndGet();
                } else {
                    assertEquals(acknowledged, before[thread], "the call that was applied before call " + call);
                }
                acknowledged = call;
            } catch (TargetDisconnectedException | IndeterminateOperationStateException e) {
                inDoubt.add(call);
                unknown.incrementAndGet();
            }
        }
        return null;
    }
}
