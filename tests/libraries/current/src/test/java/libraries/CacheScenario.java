package libraries;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import java.time.Instant;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.springframework.boot.WebApplicationType;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.cache.Cache;
import org.springframework.cache.CacheManager;
import org.springframework.context.ConfigurableApplicationContext;

/** Two copies of a Spring Boot application share their caches. The first also serves Actuator. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
public abstract class CacheScenario {
    protected static final int TTL_SECONDS = 2;

    @AutoClose
    protected ConfigurableApplicationContext first;

    @AutoClose
    private ConfigurableApplicationContext second;

    private Prices here;
    private Prices there;

    protected abstract SpringApplicationBuilder application();

    /** The cache to which this application, and no other, gives a TTL. */
    protected abstract String briefCache();

    @BeforeAll
    void start() {
        first = application().sources(Prices.class).run();
        second = application().sources(Prices.class).web(WebApplicationType.NONE).run();
        here = first.getBean(Prices.class);
        there = second.getBean(Prices.class);
        // Another JVM may have left prices of its own.
        here.forgetAll();
    }

    @Test
    void healthIsUp() {
        assertThat(new Browser().get(first, "/actuator/health/hazelcast")).contains("\"status\":\"UP\"");
    }

    @Test
    void resultsAndPutsAreShared() {
        int price = here.of("tea");
        assertThat(there.of("tea")).isEqualTo(price);

        there.set("tea", -1);
        assertThat(here.of("tea")).isEqualTo(-1);
    }

    @Test
    void evictionsAreShared() {
        int jam = here.of("jam");
        int ink = here.of("ink");

        there.forget("jam");
        assertThat(here.of("jam")).isGreaterThan(jam);
        assertThat(here.of("ink")).isEqualTo(ink);

        there.forgetAll();
        assertThat(here.of("ink")).isGreaterThan(ink);
    }

    @Test
    void onlyTheCacheWithATtlExpires() {
        int price = here.of("oil");
        Cache offers = second.getBean(CacheManager.class).getCache(briefCache());
        Instant start = Instant.now();
        first.getBean(CacheManager.class).getCache(briefCache()).put("oil", 5);

        await().until(() -> offers.get("oil") == null);
        // Hazelcast keeps a map's expiry times in whole seconds.
        assertThat(Instant.now()).isAfter(start.plusSeconds(TTL_SECONDS - 1));
        assertThat(there.of("oil")).isEqualTo(price);
    }
}
