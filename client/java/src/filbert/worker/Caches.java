package filbert.worker;

import com.hazelcast.internal.serialization.Data;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import javax.cache.processor.EntryProcessor;

/** Runs the jobs of JCache. The first code of each is the cache's configuration. */
final class Caches {
    private final Classes classes;
    private final Map<String, CacheCode> open = new ConcurrentHashMap<>();

    Caches(Classes classes) {
        this.classes = classes;
    }

    Outcome run(Job job) {
        if (job.kind() == Job.Kind.CLOSE) {
            Optional.ofNullable(open.remove(job.name())).ifPresent(CacheCode::close);
            return Outcome.NOTHING;
        }
        CacheCode cache = codeOf(job);
        List<Object> keys = classes.objects(job.keys());
        return switch (job.kind()) {
            case LOAD -> Outcome.of(cache.load(keys).stream().map(classes::data).toList());
            case STORE -> {
                cache.store(keys, classes.objects(job.values()));
                yield Outcome.NOTHING;
            }
            case EXPIRY -> {
                CacheCode.Occasion occasion = CacheCode.Occasion.values()[job.number()];
                Long millis = cache.expiry(classes.object(job.code().get(1)), occasion);
                yield Outcome.of(classes.data(millis), Outcome.Edit.NONE);
            }
            case INVOKE -> invoke(job, new CacheEntry(cache, keys.get(0), classes.object(job.values().get(0))));
            default -> throw new UnsupportedOperationException("a cache's loader cannot list keys");
        };
    }

    void close() {
        open.values().forEach(CacheCode::close);
        open.clear();
    }

    private Outcome invoke(Job job, CacheEntry entry) {
        List<Data> code = job.code();
        EntryProcessor<Object, Object, Object> processor = classes.code(code.get(1), EntryProcessor.class);
        Data result = classes.data(processor.process(entry, classes.objects(code.subList(2, code.size())).toArray()));
        return Outcome.of(result, entry.finish(classes));
    }

    /** A cache can be made again with another configuration while this worker is not connected. */
    private CacheCode codeOf(Job job) {
        Data config = job.code().get(0);
        return open.compute(job.name(), (name, known) -> {
            if (known != null && known.isOf(config)) {
                return known;
            }
            Optional.ofNullable(known).ifPresent(CacheCode::close);
            return new CacheCode(classes, config);
        });
    }
}
