package interop;

import static com.hazelcast.query.Predicates.equal;
import static interop.Harness.ask;
import static interop.Harness.eventually;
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
import com.hazelcast.config.PredicateConfig;
import com.hazelcast.config.QueryCacheConfig;
import com.hazelcast.config.QueueConfig;
import com.hazelcast.config.RingbufferConfig;
import com.hazelcast.internal.journal.EventJournalReader;
import com.hazelcast.map.EventJournalMapEvent;
import com.hazelcast.map.IMap;
import com.hazelcast.ringbuffer.ReadResultSet;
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
        scenario("Configuration", "a map's lifetimes", s -> {
            s.client().getConfig().addMapConfig(new MapConfig("carts-*").setTimeToLiveSeconds(1));
            s.client().getConfig().addMapConfig(new MapConfig("carts-kept").setMaxIdleSeconds(3600));
            IMap<String, Integer> kept = s.other().getMap("carts-kept");
            IMap<String, Integer> brief = s.other().getMap("carts-brief");
            kept.set("ada", 1);
            brief.set("ada", 1);
            eventually(() -> brief.containsKey("ada"), false);
            assertThat(kept.getEntryView("ada").getMaxIdle()).isEqualTo(3_600_000);
            assertThat(ask("get structure.carts-brief.ttl")).isEqualTo("1s (cluster, for `hazelcast:carts-*`)");
        });
        scenario("Configuration", "a map's eviction", s -> {
            MapConfig evicting = new MapConfig("recent");
            evicting.getEvictionConfig().setEvictionPolicy(EvictionPolicy.LRU).setSize(500);
            s.client().getConfig().addMapConfig(evicting);
            IMap<Integer, Integer> recent = s.other().getMap("recent");
            range(0, 3000).forEach(key -> recent.set(key, key));
            // The size is for each of three members.
            assertThat(recent.size()).isBetween(1000, 1500);
            assertThat(recent.get(2999)).isEqualTo(2999);
        });
        scenario("Configuration", "a map's event journal", s -> {
            MapConfig journaled = new MapConfig("journaled");
            journaled.getEventJournalConfig().setEnabled(true);
            s.client().getConfig().addMapConfig(journaled);
            IMap<String, Integer> stock = s.other().getMap("journaled");
            stock.set("nuts", 1);
            stock.set("nuts", 2);
            stock.delete("nuts");
            int partition = s.other().getPartitionService().getPartition("nuts").getPartitionId();
            @SuppressWarnings("unchecked")
            var journal = (EventJournalReader<EventJournalMapEvent<String, Integer>>) stock;
            ReadResultSet<EventJournalMapEvent<String, Integer>> events = journal
                    .<EventJournalMapEvent<String, Integer>>readFromEventJournal(0, 3, 10, partition, null, null)
                    .toCompletableFuture().get();
            assertThat(events).map(event -> event.getType() + " " + event.getOldValue() + " " + event.getNewValue())
                    .containsExactly("ADDED null 1", "UPDATED 1 2", "REMOVED 2 null");
        });
        scenario("Configuration", "what has no equivalent is refused", s -> {
            List<MapConfig> refused = List.of(
                    new MapConfig(s.name()).addQueryCacheConfig(
                            new QueryCacheConfig("all").setPredicateConfig(new PredicateConfig().setSql("age > 1"))),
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
