package filbert.tests;

import static filbert.tests.Checks.assertContains;
import static filbert.tests.Checks.eventually;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertTrue;
import com.hazelcast.cache.ICache;
import com.hazelcast.client.HazelcastClient;
import com.hazelcast.client.impl.clientside.HazelcastClientProxy;
import com.hazelcast.config.Config;
import com.hazelcast.config.EntryListenerConfig;
import com.hazelcast.config.IndexConfig;
import com.hazelcast.config.IndexType;
import com.hazelcast.config.MapStoreConfig;
import com.hazelcast.config.NearCacheConfig;
import com.hazelcast.config.WanReplicationRef;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.cp.ISemaphore;
import com.hazelcast.map.IMap;
import com.hazelcast.map.listener.EntryAddedListener;
import filbert.Filbert;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;


/** An application that embedded a member, and now gives the member's configuration to the jar. */
class FactoryTest {
    private static final String YAML = """
        hazelcast:
          cluster-name: dev
          map:
            carts:
              time-to-live-seconds: 3600
            prices:
              near-cache:
                in-memory-format: OBJECT
          queue:
            orders:
              max-size: 1
          cache:
            quotes:
              expiry-policy-factory:
                timed-expiry-policy-factory:
                  expiry-policy-type: CREATED
                  duration-amount: 1
                  time-unit: SECONDS
          cp-subsystem:
            semaphores:
              printers:
                jdk-compatible: true
                initial-permits: 3
        """;

    @AutoClose
    private final Cluster cluster = new Cluster(1);
    private final Config config = Config.loadFromString(YAML);
    private final List<HazelcastInstance> instances = new ArrayList<>();

    private HazelcastInstance start() {
        System.setProperty("filbert.addresses", String.join(",", cluster.addresses()));
        try {
            instances.add(Filbert.newHazelcastInstance(config));
        } finally {
            System.clearProperty("filbert.addresses");
        }
        return instances.get(instances.size() - 1);
    }

    @AfterEach
    void shutDown() {
        instances.forEach(HazelcastInstance::shutdown);
    }

    @Test
    void ttlsAndLimitsAreInForceForEveryClient() {
        assertEquals(List.of(), List.copyOf(Filbert.withoutEquivalent(start())));
        HazelcastInstance other = cluster.caller();
        other.getMap("carts").set("ada", "nuts");
        assertEquals(3_600_000, other.getMap("carts").getEntryView("ada").getTtl());
        assertTrue(other.getQueue("orders").offer(1));
        assertFalse(other.getQueue("orders").offer(2));
    }

    @Test
    void aStoreThatCannotBeSerializedLoadsAndStores() {
        Database database = storeRows();
        database.rows.put(1, "loaded");
        assertEquals(Set.of(1), start().getMap("rows").keySet());
        cluster.caller().getMap("rows").set(2, "stored");
        assertEquals(Map.of(1, "loaded", 2, "stored"), database.rows);
    }

    /** Only a backup shows which indexes there are. */
    private Database storeRows() {
        Database database = new Database();
        config.getMapConfig("rows")
            .setMapStoreConfig(new MapStoreConfig().setEnabled(true).setImplementation(database));
        return database;
    }

    @Test
    void aLoaderMayHaveManyKeysAndLargeValues() {
        Database database = storeRows();
        IntStream.range(0, 10_500).forEach(key -> database.rows.put(key, "small"));
        IMap<Integer, String> rows = start().getMap("rows");
        assertEquals(10_500, rows.size());

        Set<Integer> keys = IntStream.range(-128, 0).boxed().collect(Collectors.toSet());
        String large = "x".repeat(300_000);
        keys.forEach(key -> database.rows.put(key, large));
        rows.loadAll(keys, false);
        assertEquals(10_628, rows.size());
    }

    @Test
    void anotherServicesSectionsTakeNeitherTheStoreNorTheDefaultTtl() {
        Database database = storeRows();
        config.getMapConfig("default").setTimeToLiveSeconds(60);
        HazelcastInstance first = start();
        Config other = new Config();
        other.getMapConfig("rows").setNearCacheConfig(new NearCacheConfig());
        instances.add(Filbert.newHazelcastInstance(other, Filbert.connection(other,
            Map.of("filbert.addresses", cluster.addresses().get(0))::get)));

        first.getMap("rows").set(1, "stored");
        assertEquals(Map.of(1, "stored"), database.rows);
        first.getMap("any").set(1, 1);
        assertEquals(60_000, first.getMap("any").getEntryView(1).getTtl());
    }

    @Test
    void theFirstWriteToAClusterThatHasForgottenAllStillReachesItsStore() {
        Database database = storeRows();
        HazelcastInstance instance = start();
        IMap<Integer, String> rows = instance.getMap("rows");
        String address = cluster.addresses().get(0);
        cluster.kill(cluster.members().get(0));
        eventually("the loss of the member", () -> ((HazelcastClientProxy) instance).client.getConnectionManager()
            .getActiveConnections().isEmpty());
        CompletableFuture<Void> write = rows.setAsync(1, "stored").toCompletableFuture();
        cluster.addMember(address);
        write.join();
        assertEquals(Map.of(1, "stored"), database.rows);
    }

    @Test
    void moreProcessorsThanThreadsMayEachWaitForALoad() {
        Database database = storeRows();
        config.setProperty("filbert.worker.threads", "2");
        config.setInstanceName("reader");
        HazelcastInstance instance = start();
        instance.getMap("rows");
        IntStream.range(0, 20).forEach(key -> database.rows.put(key, "row"));
        Map<Integer, Object> read = instance.<Integer, String>getMap("other").executeOnKeys(database.rows.keySet(),
            entry -> HazelcastClient.getHazelcastClientByName("reader").getMap("rows").get(entry.getKey()));
        assertEquals(database.rows, read);
    }

    @Test
    void indexesAreMade(@TempDir Path directory) throws Exception {
        config.getMapConfig("people").addIndexConfig(new IndexConfig(IndexType.SORTED, "shoeSize"));
        start().getMap("people").set("ada", "no attributes");
        Path backup = directory.resolve("backup");
        cluster.command("backup", backup.toString());
        assertContains(Files.readString(backup, StandardCharsets.ISO_8859_1), "shoeSize");
    }

    @Test
    void aNearCacheBecomesTheClients() {
        IMap<String, String> others = cluster.caller().getMap("prices");
        others.set("nuts", "old");
        IMap<String, String> prices = start().getMap("prices");
        prices.get("nuts");
        assertSame(prices.get("nuts"), prices.get("nuts"));
        others.set("nuts", "new");
        eventually("the invalidation", () -> prices.get("nuts").equals("new"));
    }

    @Test
    void entryListenersHearOfOtherClientsWrites() throws Exception {
        BlockingQueue<String> added = new LinkedBlockingQueue<>();
        EntryAddedListener<String, String> listener = event -> added.add(event.getValue());
        config.getMapConfig("carts").addEntryListenerConfig(new EntryListenerConfig(listener, false, true));
        start().getMap("carts");
        cluster.caller().getMap("carts").set("ada", "nuts");
        assertEquals("nuts", added.take());
    }

    @Test
    void cachesExistWithTheirExpiry() {
        ICache<String, String> quotes = start().getCacheManager().getCache("quotes");
        assertTrue(quotes.putIfAbsent("nuts", "cheap"));
        eventually("the expiry", () -> !quotes.containsKey("nuts"));
    }

    @Test
    void semaphoresGetTheirPermitsOnce() throws Exception {
        ISemaphore printers = start().getCPSubsystem().getSemaphore("printers");
        assertEquals(3, printers.drainPermits());
        ISemaphore second = start().getCPSubsystem().getSemaphore("printers");
        assertEquals(0, second.availablePermits());
        second.release();
        assertEquals(1, printers.availablePermits());
    }

    @Test
    void whatHasNoEquivalentIsListedAndTheRestApplied() {
        config.getMapConfig("carts").setWanReplicationRef(new WanReplicationRef().setName("abroad"));
        HazelcastInstance instance = start();
        String listed = Filbert.withoutEquivalent(instance).toString();
        assertContains(listed, "carts");
        assertContains(listed, "WAN");
        instance.getMap("carts").set("ada", "nuts");
        assertEquals(3_600_000, instance.getMap("carts").getEntryView("ada").getTtl());
    }
}
