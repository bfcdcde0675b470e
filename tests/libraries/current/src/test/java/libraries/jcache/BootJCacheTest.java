package libraries.jcache;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.concurrent.TimeUnit;
import javax.cache.configuration.MutableConfiguration;
import javax.cache.expiry.CreatedExpiryPolicy;
import javax.cache.expiry.Duration;
import libraries.CacheScenario;
import libraries.Grid;
import libraries.Prices;
import org.junit.jupiter.api.Test;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.boot.cache.autoconfigure.JCacheManagerCustomizer;
import org.springframework.cache.CacheManager;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.cache.jcache.JCacheCacheManager;
import org.springframework.context.annotation.Bean;

class BootJCacheTest extends CacheScenario {
    private static final String OFFERS = "jcache-offers";

    @Override
    protected SpringApplicationBuilder application() {
        return Grid.clientApplication(Application.class);
    }

    @Override
    protected String briefCache() {
        return OFFERS;
    }

    @Test
    void bootChoosesJCache() {
        assertThat(first.getBean(CacheManager.class)).isInstanceOf(JCacheCacheManager.class);
    }

    @EnableAutoConfiguration
    @EnableCaching
    static class Application {
        /** The second copy finds the caches that the first has created. */
        @Bean
        JCacheManagerCustomizer caches() {
            var brief = CreatedExpiryPolicy.factoryOf(new Duration(TimeUnit.SECONDS, TTL_SECONDS));
            return manager -> {
                if (manager.getCache(Prices.CACHE) == null) {
                    manager.createCache(Prices.CACHE, counted());
                    manager.createCache(OFFERS, counted().setExpiryPolicyFactory(brief));
                }
            };
        }

        /** Actuator makes metrics of a cache's statistics. */
        private static MutableConfiguration<Object, Object> counted() {
            return new MutableConfiguration<>().setStatisticsEnabled(true);
        }
    }
}
