package filbert.tests;

import static filbert.tests.Checks.eventually;
import static filbert.tests.Checks.numbered;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.hazelcast.config.Config;
import com.hazelcast.config.EvictionPolicy;
import com.hazelcast.config.MapConfig;
import com.hazelcast.config.MaxSizePolicy;
import com.hazelcast.config.QueueConfig;
import com.hazelcast.config.WanReplicationRef;
import com.hazelcast.core.EntryView;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** What `addMapConfig` and its kin do for a client that is no worker. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class SettingsTest {
    @AutoClose
    private final Cluster cluster = Cluster.safe(3);
    private final HazelcastInstance client = cluster.caller();
    private final Config config = client.getConfig();

    private static EntryView<String, String> writeTo(HazelcastInstance client, String name) {
        IMap<String, String> map = client.getMap(name);
        map.set("key", "value");
        return map.getEntryView("key");
    }

    @Test
    void entriesExpireByTtlAndByIdleTime() {
        config.addMapConfig(new MapConfig("brief").setTimeToLiveSeconds(1));
        config.addMapConfig(new MapConfig("idle").setMaxIdleSeconds(1));
        HazelcastInstance other = cluster.caller();
        for (String name : List.of("brief", "idle", "lasting")) {
            other.getMap(name).putAll(numbered(30, key -> key));
        }
        eventually("the expiry", () -> other.getMap("brief").isEmpty() && other.getMap("idle").isEmpty());
        assertEquals(30, other.getMap("lasting").size());
    }

    @Test
    void aMapFollowsItsOwnSectionOrElseAPatternOrElseTheDefault() {
        try (Cluster own = new Cluster(1)) {
            HazelcastInstance caller = own.caller();
            caller.getConfig()
                .addMapConfig(new MapConfig("cart-kept"))
                .addMapConfig(new MapConfig("default").setTimeToLiveSeconds(1000).setMaxIdleSeconds(500))
                .addMapConfig(new MapConfig("cart*").setTimeToLiveSeconds(2000));
            assertEquals(List.of(1_000_000L, 2_000_000L, Long.MAX_VALUE),
                Stream.of("any", "carts", "cart-kept").map(name -> writeTo(caller, name).getTtl()).toList());
            assertEquals(List.of(500_000L, Long.MAX_VALUE),
                Stream.of("any", "carts").map(name -> writeTo(caller, name).getMaxIdle()).toList());
        }
    }

    @ParameterizedTest
    @CsvSource({"LRU, PER_NODE, 200, 600", "LFU, PER_PARTITION, 2, 542", "RANDOM, USED_HEAP_SIZE, 1, 1573"})
    void evictionKeepsAMapWithinItsLimit(EvictionPolicy policy, MaxSizePolicy measure, int size, int most) {
        MapConfig section = new MapConfig(policy + "-*");
        section.getEvictionConfig().setEvictionPolicy(policy).setMaxSizePolicy(measure).setSize(size);
        config.addMapConfig(section);
        IMap<Integer, byte[]> map = client.getMap(policy + "-evicted");
        map.putAll(numbered(3000, key -> new byte[2000]));
        eventually("the eviction", () -> map.size() <= most);
        assertTrue(map.size() > most / 2, () -> "only " + map.size() + " are left");
    }

    @Test
    void aLimitWithoutAPolicyDoesNothing() {
        MapConfig section = new MapConfig("unevicted");
        section.getEvictionConfig().setSize(1);
        config.addMapConfig(section);
        client.getMap("unevicted").putAll(numbered(1000, key -> key));
        assertEquals(1000, client.getMap("unevicted").size());
    }

    @Test
    void backupsBecomeASetting() {
        try (Cluster own = new Cluster(1)) {
            own.caller().getConfig().addMapConfig(new MapConfig("precious").setBackupCount(2));
            assertEquals("2", own.command("config", "get", "structure.precious.backups").split("\\s")[0]);
        }
    }

    @Test
    void aQueueHasItsMaximumSize() {
        config.addQueueConfig(new QueueConfig("short").setMaxSize(2));
        assertEquals(List.of(true, true, false), Stream.of(1, 2, 3).map(client.getQueue("short")::offer).toList());
    }

    @Test
    void whatHasNoEquivalentIsRefusedWithTheRestOfItsSection() {
        MapConfig section = new MapConfig("far").setTimeToLiveSeconds(1000)
            .setWanReplicationRef(new WanReplicationRef().setName("abroad"));
        assertThrows(UnsupportedOperationException.class, () -> config.addMapConfig(section));
        assertEquals(Long.MAX_VALUE, writeTo(client, "far").getTtl());
    }
}
