package differential;

import com.hazelcast.map.IMap;
import com.hazelcast.nio.serialization.genericrecord.GenericRecord;
import com.hazelcast.nio.serialization.genericrecord.GenericRecordBuilder;
import com.hazelcast.partition.PartitionService;
import com.hazelcast.query.Predicates;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;

/** {@code filbert copy}, from real Hazelcast and to it. */
final class Copying {
    private static final String TIMED = "timed";

    private Copying() {}

    static void check(Grid hazelcast, Grid filbert, FilbertCluster command) {
        String address = hazelcast.cluster().address();
        String name = hazelcast.cluster().name();
        check("in", hazelcast, filbert,
                () -> command.run("copy", "in", "--from", address, "--from-cluster-name", name));
        check("out", filbert, hazelcast, () -> command.run("copy", "out", "--to", address, "--to-cluster-name", name));
        System.out.println("filbert copy: both ways");
    }

    private static void check(String map, Grid from, Grid to, Runnable copy) {
        // All in one partition, so that it takes several pages.
        PartitionService partitions = from.client().getPartitionService();
        Map<Object, Object> entries = new HashMap<>();
        IntStream.iterate(0, key -> key + 1).filter(key -> partitions.getPartition(key).getPartitionId() == 1)
                .limit(1000).forEach(key -> entries.put(key, "value " + key));
        entries.put(TIMED, 1L);
        IMap<Object, Object> source = from.client().getMap(map);
        source.putAll(entries);
        source.setTtl(TIMED, 1, TimeUnit.HOURS);
        from.client().getMap(map).set("nested", nested(map));
        entries.put("nested", nested(map));

        copy.run();

        IMap<Object, Object> copied = to.client().getMap(map);
        require(new HashMap<>(copied).equals(entries), "the entries of " + map + " differ");
        long minutes = TimeUnit.MILLISECONDS.toMinutes(copied.getEntryView(TIMED).getTtl());
        require(minutes > 50 && minutes <= 60, "a TTL of an hour became " + minutes + " minutes");
        // The destination's members must have the schemas too.
        copied.removeAll(Predicates.instanceOf(String.class));
        copied.delete(TIMED);
        require(copied.keySet(Predicates.equal("all[any].depth", 2)).equals(Set.of("nested")), "a query failed");
    }

    /** Its three schemas are new to the other side. */
    private static GenericRecord nested(String prefix) {
        GenericRecord field = GenericRecordBuilder.compact(prefix + "Field").setInt32("depth", 1).build();
        GenericRecord item = GenericRecordBuilder.compact(prefix + "Item").setInt32("depth", 2).build();
        return GenericRecordBuilder.compact(prefix + "Outer")
                .setGenericRecord("one", field)
                .setArrayOfGenericRecord("all", new GenericRecord[] {null, item})
                .build();
    }

    private static void require(boolean holds, String otherwise) {
        if (!holds) {
            throw new IllegalStateException("filbert copy: " + otherwise);
        }
    }
}
