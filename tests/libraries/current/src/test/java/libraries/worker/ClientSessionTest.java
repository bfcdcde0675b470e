package libraries.worker;

import com.hazelcast.core.HazelcastInstance;
import libraries.Grid;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.annotation.Bean;
import org.springframework.session.hazelcast.config.annotation.web.http.EnableHazelcastHttpSession;

/** The shop is a client, configures the map as it starts, and leaves sessions to Java serialization. */
class ClientSessionTest extends SessionScenario {
    private static final String MAP = "client-sessions";

    @Override
    SpringApplicationBuilder application() {
        return Grid.clientApplication(Application.class);
    }

    @EnableAutoConfiguration
    @EnableHazelcastHttpSession(sessionMapName = MAP)
    static class Application {
        @Bean
        HazelcastInstance grid() {
            HazelcastInstance grid = Grid.connect();
            grid.getConfig().addMapConfig(indexedByPrincipal(MAP));
            return grid;
        }
    }
}
