package filbert.config;

import com.hazelcast.config.Config;
import com.hazelcast.config.EvictionConfig;
import com.hazelcast.config.EvictionPolicy;
import com.hazelcast.config.MapConfig;
import com.hazelcast.config.MapStoreConfig;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.listener.MapListener;
import filbert.worker.Stores;
import java.util.function.BiPredicate;

/** Applies a member's map sections. What Filbert lacks is taken out and noted, so that the rest still holds. */
public record MapSettings(HazelcastInstance instance, Stores stores, Notes notes) {
    public void apply(Config member) {
        // The first use of a map loads it, so every section must be in force before a listener is added.
        member.getMapConfigs().forEach((name, map) -> {
            MapConfig kept = forCluster(name, map);
            if (!Notes.isUntouchedDefault(kept, new MapConfig(name))) {
                notes.attempt(subject(name), () -> instance.getConfig().addMapConfig(kept));
            }
        });
        member.getMapConfigs().forEach((name, map) -> map.getEntryListenerConfigs().forEach(listener -> {
            if (!notes.lacks(listener.isLocal(), subject(name), "a local listener")) {
                notes.listen(subject(name), name, listener, member.getClassLoader(), it ->
                    instance.getMap(name).addEntryListener((MapListener) it, listener.isIncludeValue()));
            }
        }));
    }

    private MapConfig forCluster(String name, MapConfig map) {
        BiPredicate<Boolean, String> lacks = (isUsed, setting) -> notes.lacks(isUsed, subject(name), setting);
        lacks.test(map.getWanReplicationRef() != null, "WAN replication");
        lacks.test(!map.getQueryCacheConfigs().isEmpty(), "query caches");
        lacks.test(!map.getPartitionLostListenerConfigs().isEmpty(), "partition-lost listeners");
        lacks.test(map.getPartitioningStrategyConfig() != null, "a partitioning strategy");
        lacks.test(map.getDataPersistenceConfig().isEnabled(), "persistence; use a catalog");
        lacks.test(map.getTieredStoreConfig().isEnabled(), "tiered storage");

        EvictionConfig eviction = new EvictionConfig(map.getEvictionConfig());
        boolean compares = eviction.getComparator() != null || eviction.getComparatorClassName() != null;
        if (lacks.test(compares, "an eviction comparator; the least recently used entry goes")) {
            eviction = new EvictionConfig().setEvictionPolicy(EvictionPolicy.LRU)
                .setMaxSizePolicy(eviction.getMaxSizePolicy()).setSize(eviction.getSize());
        }
        MapConfig kept = new MapConfig(name)
            .setBackupCount(map.getBackupCount())
            .setAsyncBackupCount(map.getAsyncBackupCount())
            .setTimeToLiveSeconds(map.getTimeToLiveSeconds())
            .setMaxIdleSeconds(map.getMaxIdleSeconds())
            .setEvictionConfig(eviction)
            .setEventJournalConfig(map.getEventJournalConfig())
            .setAttributeConfigs(map.getAttributeConfigs());
        if (!lacks.test(Notes.isPattern(name) && !map.getIndexConfigs().isEmpty(), "indexes for a pattern")) {
            kept.setIndexConfigs(map.getIndexConfigs());
        }
        MapStoreConfig store = map.getMapStoreConfig();
        if (store != null && store.isEnabled()) {
            boolean isBehind = store.getWriteDelaySeconds() > 0;
            lacks.test(isBehind && !store.isWriteCoalescing(), "write-coalescing off; a key's last write is stored");
            lacks.test(isBehind && store.getWriteBatchSize() > 1, "write-batch-size; a batch has up to 128 writes");
            stores.provide(name, () -> store);
            kept.setMapStoreConfig(new MapStoreConfig().setEnabled(true).setClassName(Stores.PROVIDED)
                .setWriteDelaySeconds(store.getWriteDelaySeconds()));
        }
        return kept;
    }

    private static String subject(String name) {
        return "map `" + name + "`";
    }
}
