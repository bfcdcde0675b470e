package filbert.tests;

import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.MapLoaderLifecycleSupport;
import com.hazelcast.map.MapStore;
import java.io.Serializable;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Collectors;

/** A store that cannot be serialized, like one that holds a pool of connections. */
public class Database implements MapStore<Integer, String> {
    private static final Map<String, Database> TABLES = new ConcurrentHashMap<>();

    final Map<Integer, String> rows = new ConcurrentHashMap<>();
    final AtomicInteger refusals = new AtomicInteger();
    volatile boolean isDown;

    /** The table that a {@link ByName} reaches. */
    static Database table(String name) {
        return TABLES.computeIfAbsent(name, unused -> new Database());
    }

    Map<Integer, String> connect() {
        if (isDown) {
            refusals.incrementAndGet();
            throw new IllegalStateException("the database is down");
        }
        return rows;
    }

    @Override
    public String load(Integer key) {
        return connect().get(key);
    }

    @Override
    public Map<Integer, String> loadAll(Collection<Integer> keys) {
        return keys.stream().filter(connect()::containsKey).collect(Collectors.toMap(key -> key, this::load));
    }

    @Override
    public Iterable<Integer> loadAllKeys() {
        return List.copyOf(connect().keySet());
    }

    @Override
    public void store(Integer key, String value) {
        connect().put(key, value);
    }

    @Override
    public void storeAll(Map<Integer, String> entries) {
        connect().putAll(entries);
    }

    @Override
    public void delete(Integer key) {
        connect().remove(key);
    }

    @Override
    public void deleteAll(Collection<Integer> keys) {
        connect().keySet().removeAll(keys);
    }

    /** A store that `addMapConfig` can send. It uses the table in the property `table`, or else its map's. */
    public static final class ByName extends Database implements MapLoaderLifecycleSupport, Serializable {
        private static final long serialVersionUID = 1;
        private transient volatile Database table;

        @Override
        public void init(HazelcastInstance instance, Properties properties, String map) {
            table = table(properties.getProperty("table", map));
        }

        @Override
        public void destroy() {
            table = null;
        }

        @Override
        Map<Integer, String> connect() {
            return table.connect();
        }
    }
}
