package libraries;

import com.hazelcast.client.HazelcastClient;
import com.hazelcast.client.config.ClientClasspathXmlConfig;
import com.hazelcast.client.config.ClientConfig;
import com.hazelcast.config.Config;
import com.hazelcast.core.HazelcastInstance;
import java.util.Objects;
import org.springframework.boot.builder.SpringApplicationBuilder;

/** The members that {@code run} started, which the applications know only as a Hazelcast address. */
public final class Grid {
    /** A client's usual configuration file, on the class path. */
    public static final String CLIENT_FILE = "grid-client.xml";

    private Grid() {}

    public static String address() {
        return Objects.requireNonNull(System.getProperty("grid.address"), "grid.address is not set");
    }

    public static ClientConfig clientConfig() {
        return new ClientClasspathXmlConfig(CLIENT_FILE);
    }

    public static HazelcastInstance connect() {
        return HazelcastClient.newHazelcastClient(clientConfig());
    }

    /** A Spring Boot application that is a client of the grid. */
    public static SpringApplicationBuilder clientApplication(Class<?> source) {
        return new SpringApplicationBuilder(source).properties("spring.hazelcast.config=classpath:" + CLIENT_FILE);
    }

    /** A Spring Boot application that was written to embed a member, and is told where Filbert is. */
    public static SpringApplicationBuilder memberApplication(Class<?> source) {
        return new SpringApplicationBuilder(source).properties("filbert.addresses=" + address());
    }

    /** A member's configuration. If Spring Boot were to start that member after all, it would stay on loopback. */
    public static Config memberConfig() {
        Config config = new Config().setProperty("hazelcast.socket.bind.any", "false");
        config.getNetworkConfig().getInterfaces().setEnabled(true).addInterface("127.0.0.1");
        config.getNetworkConfig().getJoin().getAutoDetectionConfig().setEnabled(false);
        config.getNetworkConfig().getJoin().getMulticastConfig().setEnabled(false);
        return config;
    }
}
