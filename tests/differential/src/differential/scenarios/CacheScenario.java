package differential.scenarios;

import static differential.Deliberate.inAnyOrder;
import static java.util.concurrent.TimeUnit.HOURS;

import com.hazelcast.cache.HazelcastExpiryPolicy;
import com.hazelcast.cache.ICache;
import com.hazelcast.client.cache.impl.HazelcastClientCachingProvider;
import differential.Scenario;
import differential.Stage;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import javax.cache.configuration.MutableConfiguration;
import javax.cache.expiry.AccessedExpiryPolicy;
import javax.cache.expiry.CreatedExpiryPolicy;
import javax.cache.expiry.Duration;
import javax.cache.expiry.ExpiryPolicy;
import javax.cache.expiry.ModifiedExpiryPolicy;
import javax.cache.expiry.TouchedExpiryPolicy;

/** JCache with Hazelcast's additions, which the TCK leaves out. An entry expires either at once or not for hours. */
final class CacheScenario extends Scenario<ICache<String, String>> {
    CacheScenario(Stage stage) {
        super(stage, ICache.class, (client, name) -> client.getCacheManager().getCache(name));
        new HazelcastClientCachingProvider(stage.client()).getCacheManager().createCache(stage.name(),
                new MutableConfiguration<String, String>().setExpiryPolicyFactory(dice.pick(
                        CreatedExpiryPolicy.factoryOf(duration()), AccessedExpiryPolicy.factoryOf(duration()),
                        ModifiedExpiryPolicy.factoryOf(duration()), TouchedExpiryPolicy.factoryOf(duration()))));
        does(8, cache -> cache.put(key(), value(), policy()));
        does(2, cache -> cache.putAll(Samples.entries(dice), policy()));
        writes(3, cache -> cache.getAndPut(key(), value(), policy()));
        writes(1, cache -> cache.getAndPutAsync(key(), value(), policy()));
        writes(3, cache -> cache.putIfAbsent(key(), value(), policy()));
        writes(2, cache -> cache.replace(key(), value(), policy()));
        writes(3, cache -> cache.replace(key(), value(), value(), policy()));
        writes(2, cache -> cache.getAndReplace(key(), value(), policy()));
        writes(1, cache -> cache.remove(key()));
        writes(2, cache -> cache.remove(key(), value()));
        writes(1, cache -> cache.getAndRemove(key()));
        does(1, cache -> cache.removeAll(keys()));
        does(1, ICache::removeAll);
        does(1, ICache::clear);
        // A read may end an entry's life.
        writes(6, cache -> cache.get(key(), policy()));
        writes(2, cache -> inAnyOrder(cache.getAll(keys(), policy()).entrySet()));
        reads(6, cache -> cache.containsKey(key()));
        reads(2, cache -> {
            List<Object> entries = new ArrayList<>();
            cache.iterator(dice.pick(1, 2, 100))
                    .forEachRemaining(entry -> entries.add(Map.entry(entry.getKey(), entry.getValue())));
            return inAnyOrder(entries);
        });
    }

    /** Null stands for the cache's own. */
    private ExpiryPolicy policy() {
        if (dice.flip()) {
            return null;
        }
        List<Long> millis = dice.several(3, 3, () -> dice.pick(0L, 1L << 22, 1L << 32, 1L << 50, Long.MAX_VALUE));
        note("milliseconds after creation, access and update " + millis);
        return new HazelcastExpiryPolicy(millis.get(0), millis.get(1), millis.get(2));
    }

    private Duration duration() {
        return dice.oneIn(6)
                ? Duration.ZERO
                : dice.pick(Duration.ONE_HOUR, Duration.ETERNAL, new Duration(HOURS, Integer.MAX_VALUE));
    }

    private Set<String> keys() {
        return new LinkedHashSet<>(dice.several(0, 4, this::key));
    }

    private String key() {
        return Samples.key(dice);
    }

    private String value() {
        return Samples.value(dice);
    }
}
