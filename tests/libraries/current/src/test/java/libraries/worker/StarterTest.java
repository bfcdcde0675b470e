package libraries.worker;

import static org.assertj.core.api.Assertions.assertThat;

import com.hazelcast.core.Hazelcast;
import com.hazelcast.core.HazelcastInstance;
import libraries.CacheScenario;
import libraries.Grid;
import org.junit.jupiter.api.Test;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.cache.annotation.EnableCaching;

/** An application whose only configuration is a member's {@code hazelcast.yaml}. */
class StarterTest extends CacheScenario {
    @Override
    protected SpringApplicationBuilder application() {
        return Grid.memberApplication(Application.class);
    }

    @Override
    protected String briefCache() {
        return "starter-offers";
    }

    @Test
    void theInstanceIsAClientOfTheGrid() {
        HazelcastInstance grid = first.getBean(HazelcastInstance.class);

        assertThat(Hazelcast.getAllHazelcastInstances()).isEmpty();
        assertThat(grid.getCluster().getMembers()).hasSize(3);
    }

    @EnableAutoConfiguration
    @EnableCaching
    static class Application {}
}
