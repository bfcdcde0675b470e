package interop;

import static com.hazelcast.core.EntryEventType.ADDED;
import static com.hazelcast.core.EntryEventType.REMOVED;
import static com.hazelcast.core.EntryEventType.UPDATED;
import static interop.Harness.ask;
import static interop.Harness.eventually;
import static interop.Harness.scenario;
import static org.assertj.core.api.Assertions.assertThat;

import com.hazelcast.core.HazelcastJsonValue;
import com.hazelcast.map.IMap;

/** The map named {@code catalog:NAME}, which is a view of the answering member's copy of a catalog. */
final class Catalogs {
    private static final HazelcastJsonValue SOIL = new HazelcastJsonValue("{\"title\":\"Arctic soil\"}");
    private static final HazelcastJsonValue ICE = new HazelcastJsonValue("{\"title\":\"Sea ice\"}");

    private Catalogs() {}

    static void run() {
        scenario("Catalog", "records", s -> {
            IMap<String, HazelcastJsonValue> datasets = s.client().getMap("catalog:datasets");
            assertThat(datasets.put("doi:1", ICE)).isNull();
            assertThat(datasets.put("doi:1", SOIL)).isEqualTo(ICE);
            datasets.put("doi:2", ICE);
            assertThat(datasets.get("doi:1")).isEqualTo(SOIL);
            assertThat(datasets.containsKey("doi:2")).isTrue();
            eventually(datasets::size, 2);
            assertThat(datasets.remove("doi:2")).isEqualTo(ICE);
            assertThat(datasets.containsKey("doi:2")).isFalse();
            eventually(datasets::size, 1);
            assertThat(ask("record datasets doi:1")).isEqualTo(SOIL.getValue());
        });
        scenario("Catalog", "listeners", s -> {
            IMap<String, HazelcastJsonValue> datasets = s.client().getMap("catalog:heard");
            datasets.addEntryListener(s.inbox().onEntries(ADDED, UPDATED, REMOVED), true);
            datasets.put("doi:1", SOIL);
            s.inbox().hears("ADDED doi:1 null>" + SOIL);
            datasets.put("doi:1", ICE);
            assertThat(s.inbox().take(1).get(0)).startsWith("UPDATED doi:1 ").endsWith(">" + ICE);
            datasets.remove("doi:1");
            assertThat(s.inbox().take(1).get(0)).startsWith("REMOVED doi:1 ").endsWith(">null");
        });
    }
}
