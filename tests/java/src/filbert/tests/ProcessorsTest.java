package filbert.tests;

import static filbert.tests.Checks.assertCause;
import static filbert.tests.Checks.assertWaits;
import static filbert.tests.Checks.eventually;
import static filbert.tests.Checks.inThread;
import static filbert.tests.Checks.numbered;
import static java.util.concurrent.TimeUnit.HOURS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.hazelcast.core.EntryEvent;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.core.ReadOnly;
import com.hazelcast.map.EntryProcessor;
import com.hazelcast.map.ExtendedMapEntry;
import com.hazelcast.map.IMap;
import com.hazelcast.map.listener.EntryUpdatedListener;
import com.hazelcast.nio.serialization.HazelcastSerializationException;
import com.hazelcast.query.Predicates;
import filbert.tests.Code.Add;
import filbert.tests.Code.OutOfStock;
import filbert.tests.Code.WhoRuns;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;

@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class ProcessorsTest {
    @AutoClose
    private final Cluster cluster = Cluster.safe(3);
    private final HazelcastInstance client = cluster.client();

    /** Not serializable, so Hazelcast writes it as Compact. */
    public record Account(String owner, long balance) {
    }

    public record Receipt(long balance) {
    }

    record Peek(boolean writes) implements EntryProcessor<String, Integer, Integer>, ReadOnly {
        @Override
        public Integer process(Map.Entry<String, Integer> entry) {
            return writes ? entry.setValue(0) : entry.getValue();
        }

        @Override
        public EntryProcessor<String, Integer, Integer> getBackupProcessor() {
            return null;
        }
    }

    @Test
    void oneKeyIsCreatedAndUpdated() {
        IMap<String, Integer> map = client.getMap("one");
        assertEquals(2, map.executeOnKey("a", new Add<>(2)));
        assertEquals(5, map.executeOnKey("a", new Add<>(3)));
        assertEquals(5, map.get("a"));
    }

    @Test
    void givenKeysAreProcessedWhetherOrNotTheyExist() {
        IMap<Integer, Integer> map = client.getMap("keys");
        map.putAll(Map.of(1, 10, 2, 20));
        assertEquals(Map.of(1, 11, 3, 1), map.executeOnKeys(Set.of(1, 3), new Add<>(1)));
        assertEquals(Map.of(1, 11, 2, 20, 3, 1), Map.copyOf(map));
        assertEquals(Map.of(2, 22), map.submitToKeys(Set.of(2), new Add<>(2)).toCompletableFuture().join());
    }

    @Test
    void everyEntryIsProcessedOnce() {
        IMap<Integer, Integer> map = client.getMap("all");
        map.putAll(numbered(1000, key -> key));
        assertEquals(numbered(1000, key -> key + 1), map.executeOnEntries(new Add<>(1)));
        assertEquals(numbered(1000, key -> key + 1), Map.copyOf(map));
        assertEquals(Map.of(), map.executeOnEntries(entry -> null));
    }

    @Test
    void aPredicateChoosesTheEntries() {
        IMap<Integer, Integer> map = client.getMap("chosen");
        map.putAll(numbered(4, key -> key));
        assertEquals(Map.of(2, 12, 3, 13), map.executeOnEntries(new Add<>(10), Predicates.greaterThan("this", 1)));
        assertEquals(Map.of(0, 100), map.executeOnEntries(new Add<>(100), entry -> entry.getKey() == 0));
        assertEquals(Map.of(0, 100, 1, 1, 2, 12, 3, 13), Map.copyOf(map));
    }

    @Test
    void oneThreadsSubmissionsAndWritesKeepTheirOrder() {
        IMap<String, Integer> map = client.getMap("order");
        List<CompletableFuture<Integer>> sums = new ArrayList<>();
        for (int i = 0; i < 300; i++) {
            if (i % 100 == 0) {
                map.setAsync("a", i * 10);
            }
            sums.add(map.submitToKey("a", new Add<>(1)).toCompletableFuture());
        }
        assertEquals(IntStream.range(0, 300).mapToObj(i -> i / 100 * 1000 + i % 100 + 1).toList(),
            sums.stream().map(CompletableFuture::join).toList());
    }

    @Test
    void processorsAndPlainWritesFromTwoClientsLoseNothing() throws Exception {
        IMap<String, Integer> map = client.getMap("contended");
        IMap<String, Integer> other = cluster.client().getMap("contended");
        map.set("a", 0);
        List<Future<?>> threads = new ArrayList<>();
        for (IMap<String, Integer> each : List.of(map, other)) {
            threads.add(inThread(() -> IntStream.range(0, 200).mapToObj(i -> each.executeOnKey("a", new Add<>(1)))
                .toList()));
        }
        for (int done = 0; done < 50;) {
            int seen = map.get("a");
            done += map.replace("a", seen, seen + 1) ? 1 : 0;
        }
        for (Future<?> thread : threads) {
            thread.get();
        }
        assertEquals(450, map.get("a"));
    }

    @Test
    void theCallerRunsItsOwnProcessor() {
        for (HazelcastInstance caller : List.of(client, cluster.client())) {
            for (int i = 0; i < 20; i++) {
                assertEquals(caller.getName(), caller.<String, Integer>getMap("own").executeOnKey("k" + i,
                    new WhoRuns()));
            }
        }
    }

    @Test
    void aReadOnlyProcessorMayOnlyRead() {
        IMap<String, Integer> map = client.getMap("read-only");
        map.set("a", 7);
        assertEquals(7, map.executeOnKey("a", new Peek(false)));
        assertNull(map.executeOnKey("missing", new Peek(false)));
        assertThrows(UnsupportedOperationException.class, () -> map.executeOnKey("a", new Peek(true)));
        assertEquals(Map.of("a", 7), Map.copyOf(map));
    }

    @Test
    void aChangeCountsOnlyWithSetValue() {
        IMap<String, ArrayList<String>> map = client.getMap("unset");
        map.set("a", new ArrayList<>());
        assertEquals(true, map.executeOnKey("a", entry -> entry.getValue().add("x")));
        assertEquals(List.of(), map.get("a"));
    }

    @Test
    void aProcessorSetsATtl() {
        IMap<String, Integer> map = client.getMap("ttl");
        map.executeOnKey("long", entry -> ((ExtendedMapEntry<String, Integer>) entry).setValue(1, 1, HOURS));
        map.executeOnKey("short", entry -> ((ExtendedMapEntry<String, Integer>) entry).setValue(1, 1, SECONDS));
        assertEquals(HOURS.toMillis(1), map.getEntryView("long").getTtl());
        eventually("the expiry", () -> map.keySet().equals(Set.of("long")));
    }

    @Test
    void aProcessorCanKeepTheExpiry() {
        IMap<String, Integer> map = client.getMap("same-expiry");
        map.set("a", 1, 1, HOURS);
        map.executeOnKey("a",
            entry -> ((ExtendedMapEntry<String, Integer>) entry).setValueWithoutChangingExpiryTime(2));
        assertEquals(2, map.get("a"));
        assertEquals(HOURS.toMillis(1), map.getEntryView("a").getTtl());
    }

    @Test
    void aNullValueRemovesTheEntry() {
        IMap<String, Integer> map = client.getMap("removal");
        map.set("a", 1);
        assertEquals(1, map.<Integer>executeOnKey("a", entry -> entry.setValue(null)));
        assertFalse(map.containsKey("a"));
    }

    @Test
    void listenersHearOfTheChange() throws Exception {
        IMap<String, Integer> map = client.getMap("heard");
        BlockingQueue<EntryEvent<String, Integer>> events = new LinkedBlockingQueue<>();
        map.addEntryListener((EntryUpdatedListener<String, Integer>) events::add, true);
        map.set("a", 1);
        map.executeOnKey("a", new Peek(false));
        map.executeOnKey("a", new Add<>(1));
        EntryEvent<String, Integer> event = events.take();
        assertEquals(List.of(1, 2), List.of(event.getOldValue(), event.getValue()));
    }

    @Test
    void anExceptionReachesTheCallerAndChangesNothing() {
        IMap<String, Integer> map = client.getMap("throws");
        map.set("a", 1);
        OutOfStock thrown = assertThrows(OutOfStock.class, () -> map.executeOnKey("a", entry -> {
            entry.setValue(2);
            throw new OutOfStock("no more nuts");
        }));
        assertEquals("no more nuts", thrown.getMessage());
        assertCause(ArithmeticException.class, () -> map.executeOnEntries(entry -> {
            throw new IllegalStateException("outer", new ArithmeticException("inner"));
        }));
        assertEquals(2, map.executeOnKey("a", new Add<>(1)));
    }

    @Test
    void anErrorReachesTheCallerToo() {
        IMap<String, Integer> map = client.getMap("errors");
        assertCause(StackOverflowError.class, () -> map.executeOnKey("a", entry -> {
            throw new StackOverflowError("too deep");
        }));
        assertEquals(1, map.executeOnKey("a", new Add<>(1)));
    }

    @Test
    void aResultThatCannotBeSentChangesNothing() {
        IMap<String, Integer> map = client.getMap("unsent");
        assertThrows(HazelcastSerializationException.class, () -> map.executeOnKey("a", entry -> {
            entry.setValue(1);
            return Thread.currentThread();
        }));
        assertNull(map.put("a", 2));
    }

    @Test
    void aLockedKeyHoldsUpAllButItsHolder() throws Exception {
        IMap<String, Integer> map = client.getMap("locked");
        map.lock("a");
        Future<Integer> other = inThread(() -> map.executeOnKey("a", new Add<>(10)));
        assertWaits(other);
        assertEquals(1, map.executeOnKey("a", new Add<>(1)));
        assertTrue(map.isLocked("a"));
        map.unlock("a");
        assertEquals(11, other.get());
    }

    @Test
    void compactValuesAndResultsGoBothWays() {
        IMap<String, Account> map = cluster.caller().getMap("compact");
        map.set("ada", new Account("Ada", 5));
        Receipt receipt = map.executeOnKey("ada", entry -> {
            entry.setValue(new Account(entry.getValue().owner(), entry.getValue().balance() + 10));
            return new Receipt(entry.getValue().balance());
        });
        assertEquals(new Receipt(15), receipt);
        assertEquals(List.of(new Account("Ada", 15)), List.copyOf(map.values(Predicates.equal("balance", 15))));
    }
}
