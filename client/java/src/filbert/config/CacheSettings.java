package filbert.config;

import com.hazelcast.cache.HazelcastCacheManager;
import com.hazelcast.client.impl.clientside.HazelcastClientInstanceImpl;
import com.hazelcast.client.impl.protocol.codec.CacheCreateConfigCodec;
import com.hazelcast.client.impl.protocol.codec.holder.CacheConfigHolder;
import com.hazelcast.client.impl.spi.impl.ClientInvocation;
import com.hazelcast.config.CacheConfig;
import com.hazelcast.config.CacheSimpleConfig;
import com.hazelcast.config.Config;
import com.hazelcast.internal.util.ExceptionUtil;

/** Creates the caches that a member's configuration declares. */
public record CacheSettings(HazelcastClientInstanceImpl client, Notes notes) {
    public void apply(Config member) {
        member.getCacheConfigs().forEach((name, declared) -> {
            String subject = "cache `" + name + "`";
            if (!notes.lacks(Notes.isPattern(name), subject, "a pattern; name each cache")) {
                notes.attempt(subject, () -> create(declared));
            }
        });
    }

    private void create(CacheSimpleConfig declared) {
        CacheConfig<?, ?> config;
        try {
            config = new CacheConfig<>(declared);
        } catch (Exception failure) {
            throw ExceptionUtil.rethrow(failure);
        }
        config.setManagerPrefix(HazelcastCacheManager.CACHE_MANAGER_PREFIX);
        CacheConfigHolder holder = CacheConfigHolder.of(config, client.getSerializationService());
        new ClientInvocation(client, CacheCreateConfigCodec.encodeRequest(holder, true), config.getName())
            .invoke().joinInternal();
    }
}
