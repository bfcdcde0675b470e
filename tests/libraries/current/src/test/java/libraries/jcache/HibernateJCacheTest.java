package libraries.jcache;

import java.util.Map;
import libraries.HibernateScenario;

/** The provider's default client reads the file that the system property {@code hazelcast.client.config} names. */
class HibernateJCacheTest extends HibernateScenario {
    @Override
    protected Map<String, String> cacheSettings() {
        return Map.of(
                "hibernate.cache.region.factory_class", "jcache",
                "hibernate.javax.cache.missing_cache_strategy", "create");
    }

    @Override
    protected int sizeOf(String region) {
        return grid.getCacheManager().getCache(region).size();
    }
}
