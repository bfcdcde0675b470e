package libraries.stock;

import static org.assertj.core.api.Assertions.assertThat;

import com.hazelcast.config.MapConfig;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.spring.cache.HazelcastCacheManager;
import libraries.CacheScenario;
import libraries.Grid;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.InitializingBean;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.cache.CacheManager;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.context.annotation.Bean;

class BootCacheTest extends CacheScenario {
    private static final String OFFERS = "client-offers";

    @Override
    protected SpringApplicationBuilder application() {
        return Grid.clientApplication(Application.class);
    }

    @Override
    protected String briefCache() {
        return OFFERS;
    }

    @Test
    void bootChoosesMaps() {
        assertThat(first.getBean(CacheManager.class)).isInstanceOf(HazelcastCacheManager.class);
    }

    @EnableAutoConfiguration
    @EnableCaching
    static class Application {
        @Bean
        InitializingBean offersExpire(HazelcastInstance grid) {
            MapConfig offers = new MapConfig(OFFERS).setTimeToLiveSeconds(TTL_SECONDS);
            return () -> grid.getConfig().addMapConfig(offers);
        }
    }
}
