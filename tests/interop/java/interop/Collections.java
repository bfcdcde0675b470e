package interop;

import static com.hazelcast.core.EntryEventType.ADDED;
import static com.hazelcast.core.EntryEventType.REMOVED;
import static com.hazelcast.core.EntryEventType.UPDATED;
import static interop.Harness.DEADLINE_SECONDS;
import static interop.Harness.ask;
import static interop.Harness.connect;
import static interop.Harness.eventually;
import static interop.Harness.inBackground;
import static interop.Harness.range;
import static interop.Harness.scenario;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.hazelcast.collection.ICollection;
import com.hazelcast.collection.IList;
import com.hazelcast.collection.IQueue;
import com.hazelcast.collection.ISet;
import com.hazelcast.config.NearCacheConfig;
import com.hazelcast.multimap.MultiMap;
import com.hazelcast.replicatedmap.ReplicatedMap;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.Future;

/** Set, Queue, List, MultiMap and ReplicatedMap. */
final class Collections {
    private Collections() {}

    static void run() {
        sets();
        queues();
        lists();
        multiMaps();
        replicatedMaps();
    }

    private static void hearsItems(ICollection<String> collection, Inbox inbox) throws InterruptedException {
        UUID registration = collection.addItemListener(inbox.onItems(), true);
        collection.add("a");
        collection.remove("a");
        inbox.hears("ADDED a", "REMOVED a");
        assertThat(collection.removeItemListener(registration)).isTrue();
    }

    private static void sets() {
        scenario("Set", "items", s -> {
            ISet<Integer> seen = s.client().getSet(s.name());
            assertThat(seen.addAll(range(0, 300))).isTrue();
            assertThat(seen.add(0)).isFalse();
            assertThat(seen.size()).isEqualTo(300);
            assertThat(seen.containsAll(range(0, 10))).isTrue();
            assertThat(seen.removeAll(range(0, 10))).isTrue();
            assertThat(seen.contains(0)).isFalse();
            assertThat(seen.retainAll(range(0, 20))).isTrue();
            assertThat(seen.toArray()).containsExactlyInAnyOrderElementsOf(range(10, 20));
            seen.clear();
            assertThat(seen.isEmpty()).isTrue();
        });
        scenario("Set", "listeners", s -> hearsItems(s.client().getSet(s.name()), s.inbox()));
    }

    private static void queues() {
        scenario("Queue", "items", s -> {
            IQueue<Integer> jobs = s.client().getQueue(s.name());
            assertThat(jobs.offer(0)).isTrue();
            assertThat(jobs.addAll(range(1, 7))).isTrue();
            assertThat(List.of(jobs.peek(), jobs.poll(), jobs.size())).containsExactly(0, 0, 6);
            assertThat(jobs.remove(2)).isTrue();
            assertThat(jobs.contains(2)).isFalse();
            List<Integer> drained = new ArrayList<>();
            assertThat(jobs.drainTo(drained, 2)).isEqualTo(2);
            assertThat(jobs.retainAll(List.of(6, 4))).isTrue();
            assertThat(jobs.toArray()).containsExactly(4, 6);
            assertThat(jobs.drainTo(drained)).isEqualTo(2);
            assertThat(drained).containsExactly(1, 3, 4, 6);
            assertThat(jobs.isEmpty()).isTrue();
        });
        scenario("Queue", "take blocks until an offer", s -> {
            IQueue<String> jobs = s.client().getQueue(s.name());
            Future<String> taking = inBackground(jobs::take);
            assertThat(jobs.poll(200, MILLISECONDS)).isNull();
            assertThat(taking).isNotDone();
            s.other().getQueue(s.name()).put("job");
            assertThat(taking.get()).isEqualTo("job");
        });
        scenario("Queue", "an offer blocks while it is full", s -> {
            ask("bound bounded 2");
            IQueue<String> jobs = s.client().getQueue("bounded");
            assertThat(jobs.remainingCapacity()).isEqualTo(2);
            jobs.addAll(List.of("a", "b"));
            Future<Boolean> offering = inBackground(() -> jobs.offer("c", DEADLINE_SECONDS, SECONDS));
            assertThat(jobs.offer("d", 200, MILLISECONDS)).isFalse();
            assertThat(offering).isNotDone();
            assertThat(jobs.take()).isEqualTo("a");
            assertThat(offering.get()).isTrue();
            assertThat(jobs.toArray()).containsExactly("b", "c");
        });
        scenario("Queue", "listeners", s -> hearsItems(s.client().getQueue(s.name()), s.inbox()));
    }

    private static void lists() {
        scenario("List", "items", s -> {
            IList<String> steps = s.client().getList(s.name());
            steps.addAll(List.of("a", "d", "a"));
            steps.add(1, "b");
            steps.addAll(2, List.of("c", "x"));
            assertThat(steps.set(3, "y")).isEqualTo("x");
            assertThat(steps.toArray()).containsExactly("a", "b", "c", "y", "d", "a");
            assertThat(List.of(steps.indexOf("a"), steps.lastIndexOf("a"), steps.size())).containsExactly(0, 5, 6);
            assertThat(steps.remove(3)).isEqualTo("y");
            assertThat(steps.remove("a")).isTrue();
            assertThat(steps.subList(1, 3)).containsExactly("c", "d");
            assertThat(steps.listIterator(2)).toIterable().containsExactly("d", "a");
            assertThatThrownBy(() -> steps.get(4)).isInstanceOf(IndexOutOfBoundsException.class);
            steps.clear();
            assertThat(steps.isEmpty()).isTrue();
        });
        scenario("List", "listeners", s -> hearsItems(s.client().getList(s.name()), s.inbox()));
    }

    private static void multiMaps() {
        scenario("MultiMap", "entries", s -> {
            MultiMap<String, Integer> tags = s.client().getMultiMap(s.name());
            assertThat(tags.put("a", 1)).isTrue();
            assertThat(tags.put("a", 1)).isFalse();
            tags.putAllAsync(Map.of("a", List.of(2, 3), "b", List.of(1), "c", List.of(4))).toCompletableFuture().get();
            tags.delete("c");
            assertThat(tags.get("a")).containsExactlyInAnyOrder(1, 2, 3);
            assertThat(List.of(tags.size(), tags.valueCount("a"))).containsExactly(4, 3);
            assertThat(tags.remove("a", 2)).isTrue();
            assertThat(tags.containsEntry("a", 2)).isFalse();
            assertThat(tags.containsValue(3)).isTrue();
            assertThat(tags.keySet()).containsExactlyInAnyOrder("a", "b");
            assertThat(tags.values()).containsExactlyInAnyOrder(1, 1, 3);
            assertThat(tags.remove("a")).containsExactlyInAnyOrder(1, 3);
            assertThat(tags.entrySet()).containsExactly(Map.entry("b", 1));
            tags.clear();
            assertThat(tags.containsKey("b")).isFalse();
        });
        scenario("MultiMap", "key locks", s -> {
            MultiMap<String, Integer> tags = s.client().getMultiMap(s.name());
            MultiMap<String, Integer> rival = s.other().getMultiMap(s.name());
            tags.lock("a");
            assertThat(rival.isLocked("a")).isTrue();
            assertThat(rival.tryLock("a", 100, MILLISECONDS)).isFalse();
            tags.unlock("a");
            assertThat(rival.tryLock("a")).isTrue();
        });
        scenario("MultiMap", "listeners", s -> {
            MultiMap<String, Integer> tags = s.client().getMultiMap(s.name());
            UUID registration = tags.addEntryListener(s.inbox().onEntries(ADDED, REMOVED), true);
            tags.put("a", 1);
            tags.remove("a", 1);
            s.inbox().hears("ADDED a null>1", "REMOVED a 1>null");
            assertThat(tags.removeEntryListener(registration)).isTrue();
        });
    }

    private static void replicatedMaps() {
        scenario("ReplicatedMap", "entries", s -> {
            ReplicatedMap<String, Integer> rates = s.client().getReplicatedMap(s.name());
            assertThat(rates.put("a", 1)).isNull();
            assertThat(rates.put("a", 2)).isEqualTo(1);
            rates.putAll(Map.of("b", 3, "c", 4));
            assertThat(List.of(rates.get("a"), rates.size(), rates.remove("c"))).containsExactly(2, 3, 4);
            assertThat(rates.containsKey("c")).isFalse();
            assertThat(rates.containsValue(3)).isTrue();
            assertThat(rates.entrySet()).containsExactlyInAnyOrder(Map.entry("a", 2), Map.entry("b", 3));
            rates.clear();
            assertThat(rates.isEmpty()).isTrue();
        });
        scenario("ReplicatedMap", "time to live", s -> {
            ReplicatedMap<String, Integer> rates = s.client().getReplicatedMap(s.name());
            rates.put("lasting", 2, 3600, SECONDS);
            rates.put("a", 1, 1, SECONDS);
            eventually(() -> rates.get("a"), null);
            assertThat(rates.get("lasting")).isEqualTo(2);
        });
        scenario("ReplicatedMap", "listeners", s -> {
            ReplicatedMap<String, Integer> rates = s.client().getReplicatedMap(s.name());
            UUID registration = rates.addEntryListener(s.inbox().onEntries(ADDED, UPDATED, REMOVED));
            rates.put("a", 1);
            rates.put("a", 2);
            rates.remove("a");
            s.inbox().hears("ADDED a null>1", "UPDATED a 1>2", "REMOVED a 2>null");
            assertThat(rates.removeEntryListener(registration)).isTrue();
        });
        scenario("NearCache", "writes to a ReplicatedMap invalidate", s -> {
            ReplicatedMap<String, Integer> rates = s.client().getReplicatedMap(s.name());
            rates.put("a", 1);
            ReplicatedMap<String, Integer> near = connect(
                    config -> config.addNearCacheConfig(new NearCacheConfig(s.name()))).getReplicatedMap(s.name());
            assertThat(near.get("a")).isEqualTo(1);
            rates.put("a", 2);
            eventually(() -> near.get("a"), 2);
        });
    }
}
