package interop;

import static com.hazelcast.query.Predicates.equal;
import static interop.Harness.range;
import static interop.Harness.scenario;
import static interop.Person.PEOPLE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.hazelcast.collection.IQueue;
import com.hazelcast.config.EntryListenerConfig;
import com.hazelcast.config.EvictionPolicy;
import com.hazelcast.config.IndexConfig;
import com.hazelcast.config.IndexType;
import com.hazelcast.config.MapConfig;
import com.hazelcast.config.MapStoreConfig;
import com.hazelcast.config.QueueConfig;
import com.hazelcast.config.RingbufferConfig;
import com.hazelcast.map.IMap;
import com.hazelcast.ringbuffer.Ringbuffer;
import java.util.List;

/** Configuration that a client adds to a running cluster. */
final class Configuration {
    private Configuration() {}

    static void run() {
        scenario("Configuration", "a map's indexes", s -> {
            IMap<String, Person> people = s.client().getMap(s.name());
            people.set("ada", PEOPLE.get(0));
            MapConfig indexed = new MapConfig(s.name()).addIndexConfig(new IndexConfig(IndexType.HASH, "city"));
            // Every instance of an application does this as it starts.
            s.client().getConfig().addMapConfig(indexed);
            s.other().getConfig().addMapConfig(indexed);
            people.set("alan", PEOPLE.get(1));
            people.set("tony", PEOPLE.get(4));
            assertThat(people.keySet(equal("city", "London"))).containsExactlyInAnyOrder("ada", "alan");
        });
        scenario("Configuration", "a map's other settings are refused", s -> {
            MapConfig evicting = new MapConfig(s.name());
            evicting.getEvictionConfig().setEvictionPolicy(EvictionPolicy.LRU).setSize(1000);
            List<MapConfig> refused = List.of(
                    evicting,
                    new MapConfig(s.name()).setTimeToLiveSeconds(60),
                    new MapConfig(s.name()).setMaxIdleSeconds(60),
                    new MapConfig(s.name()).setMapStoreConfig(new MapStoreConfig().setClassName("shop.Store")),
                    new MapConfig(s.name()).addEntryListenerConfig(new EntryListenerConfig("shop.Audit", false, true)));
            assertThat(refused).allSatisfy(config ->
                    assertThatThrownBy(() -> s.client().getConfig().addMapConfig(config))
                            .isInstanceOf(UnsupportedOperationException.class));
        });
        scenario("Configuration", "a queue's bound", s -> {
            s.client().getConfig().addQueueConfig(new QueueConfig(s.name()).setMaxSize(2));
            IQueue<Integer> jobs = s.other().getQueue(s.name());
            assertThat(range(0, 3).stream().map(jobs::offer)).containsExactly(true, true, false);
        });
        scenario("Configuration", "a ringbuffer's capacity", s -> {
            s.client().getConfig().addRingBufferConfig(new RingbufferConfig(s.name()).setCapacity(2));
            Ringbuffer<Integer> ring = s.other().getRingbuffer(s.name());
            range(0, 3).forEach(ring::add);
            assertThat(List.of(ring.capacity(), ring.size(), ring.headSequence())).containsExactly(2L, 2L, 1L);
        });
    }
}
