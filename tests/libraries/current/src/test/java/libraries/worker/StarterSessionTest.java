package libraries.worker;

import com.hazelcast.config.Config;
import com.hazelcast.config.SerializerConfig;
import libraries.Grid;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.annotation.Bean;
import org.springframework.session.MapSession;
import org.springframework.session.hazelcast.HazelcastSessionSerializer;
import org.springframework.session.hazelcast.config.annotation.web.http.EnableHazelcastHttpSession;

/** The shop has a member's {@code Config} bean, with Spring Session's own serializer. */
class StarterSessionTest extends SessionScenario {
    private static final String MAP = "starter-sessions";

    @Override
    SpringApplicationBuilder application() {
        return Grid.memberApplication(Application.class);
    }

    @EnableAutoConfiguration
    @EnableHazelcastHttpSession(sessionMapName = MAP)
    static class Application {
        @Bean
        Config config() {
            Config config = Grid.memberConfig().addMapConfig(indexedByPrincipal(MAP));
            config.getSerializationConfig()
                    .addSerializerConfig(new SerializerConfig()
                            .setImplementation(new HazelcastSessionSerializer())
                            .setTypeClass(MapSession.class));
            return config;
        }
    }
}
