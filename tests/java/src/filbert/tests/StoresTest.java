package filbert.tests;

import static filbert.tests.Checks.assertContains;
import static filbert.tests.Checks.eventually;
import static filbert.tests.Checks.numbered;
import static java.util.concurrent.TimeUnit.HOURS;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.hazelcast.config.MapConfig;
import com.hazelcast.config.MapStoreConfig;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import com.hazelcast.map.MapLoader;
import com.hazelcast.map.MapStoreFactory;
import com.hazelcast.query.Predicates;
import java.io.Serializable;
import java.util.Collection;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import java.util.stream.Collectors;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;

@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class StoresTest {
    @AutoClose
    private final Cluster cluster = Cluster.safe(3);
    private final HazelcastInstance client = cluster.client();

    public static final class Numerals implements MapLoader<Integer, String> {
        @Override
        public String load(Integer key) {
            return key.toString();
        }

        @Override
        public Map<Integer, String> loadAll(Collection<Integer> keys) {
            return keys.stream().collect(Collectors.toMap(key -> key, this::load));
        }

        @Override
        public Iterable<Integer> loadAllKeys() {
            return null;
        }
    }

    record Factory() implements MapStoreFactory<Integer, String>, Serializable {
        @Override
        public MapLoader<Integer, String> newMapStore(String map, Properties properties) {
            return Database.table("of " + map);
        }
    }

    private IMap<Integer, String> open(String name, MapStoreConfig store) {
        client.getConfig().addMapConfig(new MapConfig(name).setMapStoreConfig(store.setEnabled(true)));
        return client.getMap(name);
    }

    private IMap<Integer, String> open(String name, int writeDelaySeconds) {
        return open(name,
            new MapStoreConfig().setImplementation(new Database.ByName()).setWriteDelaySeconds(writeDelaySeconds));
    }

    private static MapStoreConfig byName() {
        return new MapStoreConfig().setClassName(Database.ByName.class.getName());
    }

    @Test
    void aStoreNamedByClassFillsItsMapWhenItIsOpened() {
        Database.table("filled").rows.putAll(numbered(1500, key -> "row " + key));
        assertEquals(numbered(1500, key -> "row " + key), Map.copyOf(open("filled", byName())));
    }

    @Test
    void aStoreGetsItsPropertiesAndTheSettingsDoNot() {
        open("with-properties", byName().setProperty("table", "hidden")).set(1, "one");
        assertEquals(Map.of(1, "one"), Database.table("hidden").rows);
        String settings = cluster.command("config", "list");
        assertContains(settings, "with-properties");
        assertFalse(settings.contains("hidden"), settings);
    }

    @Test
    void aFactoryMakesTheStoreOfEachMapInAPattern() {
        client.getConfig().addMapConfig(new MapConfig("made-*")
            .setMapStoreConfig(new MapStoreConfig().setEnabled(true).setFactoryImplementation(new Factory())));
        client.getMap("made-a").set(1, "a");
        client.getMap("made-b").set(1, "b");
        assertEquals(Map.of(1, "a"), Database.table("of made-a").rows);
        assertEquals(Map.of(1, "b"), Database.table("of made-b").rows);
    }

    @Test
    void anOperatorCanNameTheStore() {
        cluster.command("config", "set", "structure.by-setting.store", Database.ByName.class.getName());
        client.getMap("by-setting").set(1, "one");
        assertEquals(Map.of(1, "one"), Database.table("by-setting").rows);
    }

    @Test
    void otherClientsReachAStoreThatOneWasGiven() {
        Database database = Database.table("shared");
        open("shared", 0);
        cluster.caller().getMap("shared").set(1, "from no worker");
        cluster.client().getMap("shared").set(2, "from a worker without it");
        assertEquals(Map.of(1, "from no worker", 2, "from a worker without it"), database.rows);
    }

    @Test
    void aLoaderAloneServesMissesAndIgnoresWrites() {
        IMap<Integer, String> map = open("numerals", new MapStoreConfig().setClassName(Numerals.class.getName()));
        assertEquals(0, map.size());
        assertEquals("7", map.put(7, "seven"));
        assertEquals("seven", map.get(7));
        assertTrue(map.evict(7));
        assertEquals("7", map.get(7));
    }

    @Test
    void missesAreLoadedAndKept() {
        Database database = Database.table("misses");
        IMap<Integer, String> map = open("misses", 0);
        database.rows.putAll(numbered(6, key -> "row " + key));
        assertEquals("row 0", map.get(0));
        assertTrue(map.containsKey(1));
        assertEquals(Map.of(2, "row 2", 3, "row 3"), map.getAll(Set.of(2, 3, 99)));
        assertEquals("row 4", map.putIfAbsent(4, "other"));
        assertEquals("row 5", map.executeOnKey(5, Map.Entry::getValue));
        assertNull(map.get(99));
        database.isDown = true;
        assertEquals(numbered(5, key -> "row " + key), map.getAll(Set.of(0, 1, 2, 3, 4)));
    }

    @Test
    void loadAllReplacesOnlyIfAsked() {
        Database database = Database.table("reload");
        database.rows.putAll(Map.of(1, "old", 2, "old"));
        IMap<Integer, String> map = open("reload", 0);
        database.rows.putAll(Map.of(1, "new", 2, "new", 3, "new"));
        map.loadAll(false);
        assertEquals(Map.of(1, "old", 2, "old", 3, "new"), Map.copyOf(map));
        map.loadAll(Set.of(1), true);
        assertEquals(Map.of(1, "new", 2, "old", 3, "new"), Map.copyOf(map));
        map.loadAll(true);
        assertEquals(database.rows, Map.copyOf(map));
    }

    @Test
    void everyWriteGoesThroughBeforeItReturns() {
        Database database = Database.table("through");
        IMap<Integer, String> map = open("through", 0);
        map.putAll(numbered(7, key -> "first"));
        assertEquals(numbered(7, key -> "first"), database.rows);
        map.put(0, "put");
        assertTrue(map.replace(1, "first", "replaced"));
        assertFalse(map.replace(2, "wrong", "replaced"));
        map.executeOnKey(3, entry -> entry.setValue("processed"));
        map.remove(4);
        map.delete(5);
        map.executeOnKey(6, entry -> entry.setValue(null));
        assertEquals(Map.of(0, "put", 1, "replaced", 2, "first", 3, "processed"), database.rows);
        map.removeAll(Predicates.like("this", "p%"));
        assertEquals(Set.of(1, 2), database.rows.keySet());
        map.clear();
        assertEquals(Map.of(), database.rows);
    }

    @Test
    void transientWritesAndEvictionsPassTheStoreBy() {
        Database database = Database.table("transient");
        IMap<Integer, String> map = open("transient", 0);
        map.set(1, "stored");
        map.putTransient(2, "transient", 1, HOURS);
        assertEquals("transient", map.get(2));
        map.evictAll();
        assertEquals(0, map.size());
        assertEquals(Map.of(1, "stored"), database.rows);
    }

    @Test
    void aWriteThatTheStoreRefusesIsNotApplied() {
        Database database = Database.table("refused");
        IMap<Integer, String> map = open("refused", 0);
        map.set(1, "old");
        database.isDown = true;
        assertContains(assertThrows(IllegalStateException.class, () -> map.set(1, "new")).getMessage(), "is down");
        assertThrows(IllegalStateException.class, () -> map.delete(1));
        assertThrows(IllegalStateException.class, () -> map.get(2));
        assertEquals("old", map.get(1));
        database.isDown = false;
        assertEquals("old", map.put(1, "new"));
    }

    @Test
    void aFirstLoadThatFailsIsReportedAndTriedAgain() {
        Database database = Database.table("unlucky");
        database.rows.put(1, "one");
        database.isDown = true;
        assertContains(assertThrows(IllegalStateException.class, () -> open("unlucky", 0)).getMessage(), "is down");
        database.isDown = false;
        assertEquals(Set.of(1), client.getMap("unlucky").keySet());
    }

    @Test
    void delayedWritesWaitForAFlush() {
        Database database = Database.table("flushed");
        database.rows.put(2, "doomed");
        IMap<Integer, String> map = open("flushed", 3600);
        map.set(1, "first");
        map.set(1, "last");
        map.delete(2);
        assertEquals(Map.of(2, "doomed"), database.rows);
        map.flush();
        assertEquals(Map.of(1, "last"), database.rows);
    }

    @Test
    void aMissSeesTheDelayedWriteAndNotTheStaleRow() {
        Database database = Database.table("pending");
        database.rows.putAll(Map.of(1, "stale", 2, "stale"));
        IMap<Integer, String> map = open("pending", 3600);
        map.set(1, "fresh");
        map.evict(1);
        map.delete(2);
        assertEquals("fresh", map.get(1));
        assertNull(map.get(2));
    }

    @Test
    void delayedWritesAreTriedUntilTheStoreTakesThem() {
        Database database = Database.table("behind");
        IMap<Integer, String> map = open("behind", 1);
        database.isDown = true;
        numbered(50, key -> "row " + key).forEach(map::set);
        eventually("an attempt", () -> database.refusals.get() > 0);
        database.isDown = false;
        eventually("the rows", () -> database.rows.equals(numbered(50, key -> "row " + key)));
    }
}
