package interop;

import static com.hazelcast.core.EntryEventType.ADDED;
import static com.hazelcast.core.EntryEventType.CLEAR_ALL;
import static com.hazelcast.core.EntryEventType.EVICTED;
import static com.hazelcast.core.EntryEventType.EVICT_ALL;
import static com.hazelcast.core.EntryEventType.EXPIRED;
import static com.hazelcast.core.EntryEventType.REMOVED;
import static com.hazelcast.core.EntryEventType.UPDATED;
import static com.hazelcast.query.Predicates.greaterThan;
import static interop.Harness.connect;
import static interop.Harness.eventually;
import static interop.Harness.inBackground;
import static interop.Harness.range;
import static interop.Harness.scenario;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import com.hazelcast.config.NearCacheConfig;
import com.hazelcast.core.EntryView;
import com.hazelcast.map.IMap;
import interop.Harness.Scene;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.Future;
import java.util.stream.Collectors;

/** Map: entries, expiry, key locks, listeners and the near cache. */
final class Maps {
    private static final Map<Object, Object> SQUARES =
            range(0, 1000).stream().collect(Collectors.toMap(number -> number, number -> number * number));

    /** A scenario about one map, which another client has as {@code rival}. */
    private interface MapBody {
        void run(IMap<Object, Object> stock, IMap<Object, Object> rival, Inbox inbox) throws Exception;
    }

    private Maps() {}

    static void run() {
        entries();
        expiry();
        locks();
        listeners();
        scenario("NearCache", "writes of another client invalidate", Maps::nearCache);
    }

    private static void onMap(String title, MapBody body) {
        scenario("Map", title, s -> body.run(s.client().getMap(s.name()), s.other().getMap(s.name()), s.inbox()));
    }

    private static void entries() {
        onMap("single entries", (stock, rival, inbox) -> {
            assertThat(stock.put("nuts", 1)).isNull();
            assertThat(stock.put("nuts", 2)).isEqualTo(1);
            assertThat(stock.putIfAbsent("nuts", 3)).isEqualTo(2);
            assertThat(stock.replace("nuts", 3)).isEqualTo(2);
            assertThat(stock.replace("nuts", 1, 4)).isFalse();
            assertThat(stock.replace("nuts", 3, 5)).isTrue();
            assertThat(stock.containsKey("nuts")).isTrue();
            assertThat(stock.containsValue(5)).isTrue();
            assertThat(stock.remove("nuts", 4)).isFalse();
            assertThat(stock.remove("nuts")).isEqualTo(5);
            stock.putTransient("nuts", 6, 0, SECONDS);
            assertThat(stock.merge("nuts", 1, (old, more) -> (int) old + (int) more)).isEqualTo(7);
            assertThat(stock.getAsync("nuts").toCompletableFuture().get()).isEqualTo(7);
            assertThat(stock.deleteAsync("nuts").toCompletableFuture().get()).isTrue();
            assertThat(stock.isEmpty()).isTrue();
        });
        onMap("bulk calls", (stock, rival, inbox) -> {
            stock.putAll(SQUARES);
            assertThat(stock.size()).isEqualTo(SQUARES.size());
            assertThat(stock.getAll(Set.of(2, 3, -1))).isEqualTo(Map.of(2, 4, 3, 9));
            assertThat(stock.entrySet()).containsExactlyInAnyOrderElementsOf(SQUARES.entrySet());
            assertThat(stock.keySet()).containsExactlyInAnyOrderElementsOf(SQUARES.keySet());
            assertThat(stock.values()).containsExactlyInAnyOrderElementsOf(SQUARES.values());
            stock.clear();
            assertThat(stock.isEmpty()).isTrue();
        });
        onMap("paged iteration", (stock, rival, inbox) -> {
            stock.setAll(SQUARES);
            assertThat(stock.iterator(2)).toIterable().containsExactlyInAnyOrderElementsOf(SQUARES.entrySet());
        });
        onMap("entry views", (stock, rival, inbox) -> {
            assertThat(stock.getEntryView("nuts")).isNull();
            stock.put("nuts", 1);
            long firstVersion = stock.getEntryView("nuts").getVersion();
            stock.put("nuts", 2, 600, SECONDS, 900, SECONDS);
            EntryView<Object, Object> view = stock.getEntryView("nuts");
            assertThat(view.getValue()).isEqualTo(2);
            assertThat(List.of(view.getTtl(), view.getMaxIdle())).containsExactly(600_000L, 900_000L);
            assertThat(view.getVersion()).isGreaterThan(firstVersion);
            assertThat(view.getExpirationTime()).isCloseTo(System.currentTimeMillis() + 600_000, within(30_000L));
        });
        onMap("evict", (stock, rival, inbox) -> {
            stock.addEntryListener(inbox.onEntries(EVICTED, EVICT_ALL), true);
            stock.putAll(Map.of("nuts", 1, "bolts", 2, "locked", 3));
            assertThat(stock.evict("nuts")).isTrue();
            assertThat(stock.evict("nuts")).isFalse();
            inbox.hears("EVICTED nuts 1>null");
            stock.lock("locked");
            stock.evictAll();
            inbox.hears("EVICT_ALL");
            assertThat(stock.keySet()).containsExactly("locked");
        });
    }

    private static void expiry() {
        onMap("time to live", (stock, rival, inbox) -> {
            stock.addEntryListener(inbox.onEntries(EXPIRED), true);
            stock.put("reprieved", 1, 2, SECONDS);
            assertThat(stock.setTtl("reprieved", 600, SECONDS)).isTrue();
            stock.put("brief", 2, 2, SECONDS);
            assertThat(stock.get("brief")).isEqualTo(2);
            inbox.hears("EXPIRED brief 2>null");
            assertThat(stock.getAll(Set.of("reprieved", "brief"))).isEqualTo(Map.of("reprieved", 1));
        });
        onMap("reads keep an idle entry alive", (stock, rival, inbox) -> {
            stock.addEntryListener(inbox.onEntries(EXPIRED), true);
            stock.set("read", 1, 0, SECONDS, 2, SECONDS);
            stock.set("idle", 2, 0, SECONDS, 3, SECONDS);
            eventually(() -> inbox.peek().size() == 1 & stock.get("read") != null, true);
            inbox.hears("EXPIRED idle 2>null", "EXPIRED read 1>null");
        });
    }

    private static void locks() {
        onMap("key locks", (stock, rival, inbox) -> {
            stock.lock("nuts");
            assertThat(stock.tryLock("nuts")).isTrue();
            assertThat(inBackground(() -> stock.tryLock("nuts")).get()).as("another thread's try").isFalse();
            assertThat(rival.tryLock("nuts", 100, MILLISECONDS)).isFalse();
            assertThatThrownBy(() -> rival.unlock("nuts")).isInstanceOf(IllegalMonitorStateException.class);
            stock.unlock("nuts");
            assertThat(rival.isLocked("nuts")).isTrue();
            stock.unlock("nuts");
            assertThat(rival.tryLock("nuts")).isTrue();
            stock.forceUnlock("nuts");
            assertThat(stock.isLocked("nuts")).isFalse();
        });
        onMap("a lease ends and a waiter gets the lock", (stock, rival, inbox) -> {
            long began = System.nanoTime();
            stock.lock("nuts", 1, SECONDS);
            rival.lock("nuts");
            assertThat(Duration.ofNanos(System.nanoTime() - began)).isGreaterThan(Duration.ofMillis(900));
            assertThatThrownBy(() -> stock.unlock("nuts")).isInstanceOf(IllegalMonitorStateException.class);
        });
        onMap("a write waits for the lock", (stock, rival, inbox) -> {
            stock.lock("nuts");
            Future<Object> waiting = rival.putAsync("nuts", "later").toCompletableFuture();
            assertThat(rival.tryLock("nuts", 200, MILLISECONDS)).isFalse();
            assertThat(stock.put("nuts", "sooner")).isNull();
            stock.unlock("nuts");
            assertThat(waiting.get()).isEqualTo("sooner");
        });
        onMap("try put and try remove", (stock, rival, inbox) -> {
            stock.lock("nuts");
            assertThat(stock.tryPut("nuts", 1, 0, SECONDS)).isTrue();
            assertThat(rival.tryPut("nuts", 2, 100, MILLISECONDS)).isFalse();
            assertThat(rival.tryRemove("nuts", 100, MILLISECONDS)).isFalse();
            assertThat(rival.get("nuts")).isEqualTo(1);
            stock.unlock("nuts");
            assertThat(rival.tryRemove("nuts", 0, SECONDS)).isTrue();
            assertThat(stock.isEmpty()).isTrue();
        });
    }

    private static void listeners() {
        onMap("listeners", (stock, rival, inbox) -> {
            UUID registration = stock.addEntryListener(inbox.onEntries(ADDED, UPDATED, REMOVED, CLEAR_ALL), true);
            rival.set("nuts", 1);
            rival.set("nuts", 2);
            rival.remove("nuts");
            rival.set("nuts", 3);
            inbox.hears("ADDED nuts null>1", "UPDATED nuts 1>2", "REMOVED nuts 2>null", "ADDED nuts null>3");
            rival.clear();
            inbox.hears("CLEAR_ALL");
            assertThat(stock.removeEntryListener(registration)).isTrue();
        });
        onMap("listeners by key without values", (stock, rival, inbox) -> {
            stock.addEntryListener(inbox.onEntries(ADDED, REMOVED), 7, false);
            rival.putAll(SQUARES);
            rival.remove(7);
            inbox.hears("ADDED 7 null>null", "REMOVED 7 null>null");
        });
        onMap("listeners by predicate", (stock, rival, inbox) -> {
            stock.addEntryListener(inbox.onEntries(ADDED, UPDATED), greaterThan("this", 10), true);
            List.of(1, 20, 2, 30).forEach(count -> rival.set("nuts", count));
            inbox.hears("UPDATED nuts 1>20", "UPDATED nuts 2>30");
        });
    }

    private static void nearCache(Scene s) throws Exception {
        IMap<String, Integer> stock = s.client().getMap(s.name());
        IMap<String, Integer> near =
                connect(config -> config.addNearCacheConfig(new NearCacheConfig(s.name()))).getMap(s.name());
        Callable<Long> hits = () -> near.getLocalMapStats().getNearCacheStats().getHits();
        for (Runnable write : List.<Runnable>of(() -> stock.set("nuts", 2), () -> stock.delete("nuts"), stock::clear)) {
            stock.set("nuts", 1);
            eventually(() -> near.get("nuts"), 1);
            long before = hits.call();
            eventually(() -> near.get("nuts") == 1 && hits.call() > before, true);
            write.run();
            eventually(() -> near.get("nuts"), stock.get("nuts"));
        }
    }
}
