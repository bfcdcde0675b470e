package filbert.tests;

import static filbert.tests.Checks.assertCause;
import static filbert.tests.Checks.eventually;
import static filbert.tests.Checks.numbered;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.hazelcast.cache.ICache;
import com.hazelcast.client.cache.impl.HazelcastClientCachingProvider;
import com.hazelcast.config.InMemoryFormat;
import com.hazelcast.config.NearCacheConfig;
import com.hazelcast.core.HazelcastInstance;
import filbert.tests.Code.OutOfStock;
import java.io.Serializable;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import javax.cache.Cache;
import javax.cache.CacheManager;
import javax.cache.configuration.Factory;
import javax.cache.configuration.FactoryBuilder;
import javax.cache.configuration.MutableCacheEntryListenerConfiguration;
import javax.cache.configuration.MutableConfiguration;
import javax.cache.event.CacheEntryCreatedListener;
import javax.cache.event.CacheEntryEvent;
import javax.cache.event.CacheEntryExpiredListener;
import javax.cache.event.CacheEntryRemovedListener;
import javax.cache.event.CacheEntryUpdatedListener;
import javax.cache.expiry.AccessedExpiryPolicy;
import javax.cache.expiry.CreatedExpiryPolicy;
import javax.cache.expiry.Duration;
import javax.cache.expiry.EternalExpiryPolicy;
import javax.cache.expiry.ExpiryPolicy;
import javax.cache.expiry.ModifiedExpiryPolicy;
import javax.cache.expiry.TouchedExpiryPolicy;
import javax.cache.processor.EntryProcessor;
import javax.cache.processor.MutableEntry;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;

/** JCache on three members, with no worker unless a test adds one. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class CachesTest {
    private static final Duration SECOND = new Duration(SECONDS, 1);
    private static final List<String> EVENTS = new CopyOnWriteArrayList<>();

    @AutoClose
    private final Cluster cluster = Cluster.safe(3);
    private final CacheManager caches = managerOf(cluster.caller());

    public static final class Listener implements CacheEntryCreatedListener<Integer, String>,
            CacheEntryUpdatedListener<Integer, String>, CacheEntryRemovedListener<Integer, String>,
            CacheEntryExpiredListener<Integer, String> {
        @Override
        public void onCreated(Iterable<CacheEntryEvent<? extends Integer, ? extends String>> events) {
            events.forEach(event -> EVENTS.add("created " + event.getValue()));
        }

        @Override
        public void onUpdated(Iterable<CacheEntryEvent<? extends Integer, ? extends String>> events) {
            events.forEach(event -> EVENTS.add("updated " + event.getOldValue() + " to " + event.getValue()));
        }

        @Override
        public void onRemoved(Iterable<CacheEntryEvent<? extends Integer, ? extends String>> events) {
            events.forEach(event -> EVENTS.add("removed " + event.getOldValue()));
        }

        @Override
        public void onExpired(Iterable<CacheEntryEvent<? extends Integer, ? extends String>> events) {
            events.forEach(event -> EVENTS.add("expired " + event.getKey()));
        }
    }

    record Append(String suffix) implements EntryProcessor<Integer, String, String>, Serializable {
        @Override
        public String process(MutableEntry<Integer, String> entry, Object... arguments) {
            if (!entry.exists()) {
                throw new OutOfStock("nothing to append to");
            }
            entry.setValue(entry.getValue() + suffix + arguments[0]);
            return entry.getValue();
        }
    }

    private static CacheManager managerOf(HazelcastInstance client) {
        return new HazelcastClientCachingProvider(client).getCacheManager();
    }

    private Cache<Integer, String> create(String name, Factory<ExpiryPolicy> expiry) {
        return caches.createCache(name, new MutableConfiguration<Integer, String>().setExpiryPolicyFactory(expiry));
    }

    private static void listenTo(Cache<Integer, String> cache, boolean isSynchronous) {
        EVENTS.clear();
        cache.registerCacheEntryListener(new MutableCacheEntryListenerConfiguration<>(
            FactoryBuilder.factoryOf(Listener.class), null, true, isSynchronous));
    }

    @Test
    void anotherClientFindsTheCacheAndAllItsEntries() {
        create("shared", EternalExpiryPolicy.factoryOf()).putAll(numbered(500, key -> "v" + key));
        Map<Integer, String> seen = new HashMap<>();
        managerOf(cluster.caller()).<Integer, String>getCache("shared")
            .forEach(entry -> assertNull(seen.put(entry.getKey(), entry.getValue())));
        assertEquals(numbered(500, key -> "v" + key), seen);
        caches.destroyCache("shared");
        assertNull(managerOf(cluster.caller()).getCache("shared"));
    }

    @Test
    void eachStandardPolicyExpiresEntries() {
        List<Cache<Integer, String>> brief = List.of(
            create("created", CreatedExpiryPolicy.factoryOf(SECOND)),
            create("modified", ModifiedExpiryPolicy.factoryOf(SECOND)),
            create("accessed", AccessedExpiryPolicy.factoryOf(SECOND)),
            create("touched", TouchedExpiryPolicy.factoryOf(SECOND)));
        Cache<Integer, String> eternal = create("eternal", EternalExpiryPolicy.factoryOf());
        eternal.put(1, "one");
        brief.forEach(cache -> cache.put(1, "one"));
        eventually("the expiry", () -> brief.stream().noneMatch(cache -> cache.containsKey(1)));
        assertEquals("one", eternal.get(1));
    }

    /** A policy of no time at all shows which calls it applies to, without a clock. */
    @Test
    @SuppressWarnings("unchecked")
    void eachPolicyAppliesToItsOwnCalls() {
        ICache<Integer, String> cache = create("calls", EternalExpiryPolicy.factoryOf()).unwrap(ICache.class);
        cache.putAll(numbered(6, key -> "old"));
        cache.put(0, "new", new CreatedExpiryPolicy(Duration.ZERO));
        cache.put(1, "new", new AccessedExpiryPolicy(Duration.ZERO));
        cache.get(2, new ModifiedExpiryPolicy(Duration.ZERO));
        cache.put(3, "new", new ModifiedExpiryPolicy(Duration.ZERO));
        assertEquals("old", cache.get(4, new AccessedExpiryPolicy(Duration.ZERO)));
        assertEquals("old", cache.get(5, new TouchedExpiryPolicy(Duration.ZERO)));
        cache.put(6, "new", new CreatedExpiryPolicy(Duration.ZERO));
        assertEquals(Map.of(0, "new", 1, "new", 2, "old"), cache.getAll(numbered(7, key -> key).keySet()));
    }

    @Test
    void aSynchronousListenerHasHeardWhenTheCallReturns() {
        assertHeardOnReturn(create("heard", EternalExpiryPolicy.factoryOf()));
    }

    @Test
    @SuppressWarnings("deprecation") // Its successor is in another package in each version of the client.
    void aSynchronousListenerHasHeardThroughOneConnectionToo() {
        create("relayed", EternalExpiryPolicy.factoryOf());
        HazelcastInstance client = cluster.caller(config -> config.getNetworkConfig().setSmartRouting(false));
        assertHeardOnReturn(managerOf(client).getCache("relayed"));
    }

    /** The values are large, so that an event takes longer on its way than a reply. */
    private static void assertHeardOnReturn(Cache<Integer, String> cache) {
        listenTo(cache, true);
        for (int key = 0; key < 20; key++) {
            EVENTS.clear();
            cache.put(key, "a");
            assertEquals(List.of("created a"), EVENTS);
            assertFalse(cache.putIfAbsent(key, "x"));
            assertTrue(cache.replace(key, "a", "b"));
            assertEquals(List.of("created a", "updated a to b"), EVENTS);
            assertTrue(cache.remove(key));
            assertEquals(List.of("created a", "updated a to b", "removed b"), EVENTS);
        }
        Map<Integer, String> entries = numbered(12, key -> "v".repeat(300_000));
        for (int round = 0; round < 10; round++) {
            EVENTS.clear();
            cache.putAll(entries);
            assertEquals(12, EVENTS.size());
            if (round % 2 == 0) {
                cache.removeAll();
            } else {
                cache.removeAll(entries.keySet());
            }
            assertEquals(24, EVENTS.size());
        }
    }

    @Test
    void aListenerHearsOfOtherClientsWritesAndOfExpiry() {
        listenTo(create("expiring", CreatedExpiryPolicy.factoryOf(SECOND)), false);
        managerOf(cluster.caller()).getCache("expiring").put(7, "seven");
        eventually("two events", () -> EVENTS.size() >= 2);
        assertEquals(List.of("created seven", "expired 7"), EVENTS);
    }

    @Test
    void aNearCacheServesReadsUntilAnotherClientWrites() {
        Cache<Integer, String> far = create("near", EternalExpiryPolicy.factoryOf());
        far.putAll(numbered(30, key -> "old"));
        Cache<Integer, String> near = managerOf(cluster.caller(config -> config.addNearCacheConfig(
            new NearCacheConfig("near").setInMemoryFormat(InMemoryFormat.OBJECT)))).getCache("near");
        for (int key = 0; key < 30; key++) {
            near.get(key);
            assertSame(near.get(key), near.get(key));
        }
        numbered(30, key -> "new").forEach(far::put);
        eventually("the new values",
            () -> near.getAll(numbered(30, key -> key).keySet()).equals(numbered(30, key -> "new")));
        far.clear();
        eventually("the clearing", () -> near.getAll(numbered(30, key -> key).keySet()).isEmpty());
    }

    @Test
    void aWorkerRunsInvoke() {
        Cache<Integer, String> cache = create("invoked", EternalExpiryPolicy.factoryOf());
        cache.put(1, "a");
        HazelcastInstance worker = cluster.client();
        try {
            assertEquals("abc", cache.invoke(1, new Append("b"), "c"));
            assertEquals("abc", cache.get(1));
            assertCause(OutOfStock.class, () -> cache.invoke(2, new Append("b"), "c"));
        } finally {
            worker.shutdown();
        }
    }
}
