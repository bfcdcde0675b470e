package filbert.worker;

import com.hazelcast.config.AttributeConfig;
import com.hazelcast.internal.serialization.Data;
import com.hazelcast.map.impl.LazyMapEntry;
import com.hazelcast.map.impl.LockAwareLazyMapEntry;
import com.hazelcast.query.impl.getters.Extractors;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** A job's entries as the user's code expects them: deserialized on demand, and with the map's extractors. */
final class Entries {
    private final Classes classes;
    private final Map<String, Extractors> bySetting = new ConcurrentHashMap<>();

    Entries(Classes classes) {
        this.classes = classes;
    }

    List<LazyMapEntry<Object, Object>> of(Job job) {
        return IntStream.range(0, job.keys().size())
            .mapToObj(index -> of(job, job.keys().get(index), job.values().get(index)))
            .toList();
    }

    LazyMapEntry<Object, Object> of(Job job, Data key, Data value) {
        return new LazyMapEntry<>(key, value, classes.serializers(), extractors(job));
    }

    /** The one entry of a processor's job. */
    @SuppressWarnings("unchecked")
    LazyMapEntry<Object, Object> toProcess(Job job) {
        boolean isLocked = job.number() != 0;
        return new LockAwareLazyMapEntry(
            job.keys().get(0), job.values().get(0), classes.serializers(), extractors(job), isLocked);
    }

    /** The setting is a list of {@code attribute=class}. */
    private Extractors extractors(Job job) {
        return bySetting.computeIfAbsent(job.extractors(), setting -> {
            List<AttributeConfig> attributes = Stream.of(setting.split(","))
                .map(pair -> pair.split("=", 2))
                .filter(pair -> pair.length == 2)
                .map(pair -> new AttributeConfig(pair[0].strip(), pair[1].strip()))
                .toList();
            return Extractors.newBuilder(classes.serializers())
                .setAttributeConfigs(attributes).setClassLoader(classes.loader()).build();
        });
    }
}
