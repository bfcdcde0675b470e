package libraries.stock;

import java.util.Map;
import libraries.Grid;
import libraries.HibernateScenario;

class HibernateTest extends HibernateScenario {
    @Override
    protected Map<String, String> cacheSettings() {
        return Map.of(
                "hibernate.cache.region.factory_class", "com.hazelcast.hibernate.HazelcastCacheRegionFactory",
                "hibernate.cache.hazelcast.use_native_client", "true",
                "hibernate.cache.hazelcast.configuration_file_path", Grid.CLIENT_FILE);
    }

    @Override
    protected int sizeOf(String region) {
        return grid.getMap(region).size();
    }
}
