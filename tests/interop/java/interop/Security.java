package interop;

import static interop.Harness.ask;
import static interop.Harness.connect;
import static interop.Harness.eventually;
import static interop.Harness.scenario;
import static interop.Harness.spread;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.hazelcast.client.config.ClientConfig;
import com.hazelcast.config.SSLConfig;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import java.util.List;
import java.util.function.Consumer;

/** Logins and roles on the plain ports. {@code driver/secured.py} has the users. */
final class Security {
    private static final List<String> PLAIN_MEMBERS = List.of(System.getenv("INTEROP_PLAIN_MEMBERS").split(","));
    private static final String PASSWORD = System.getenv("INTEROP_PASSWORD");

    private Security() {}

    static void run() {
        scenario("Security", "a password logs in to every member's plain port", s -> {
            HazelcastInstance client = connect(login("shop", PASSWORD));
            assertThat(client.getCluster().getMembers())
                    .map(Harness::addressOf)
                    .containsExactlyInAnyOrderElementsOf(PLAIN_MEMBERS);
            eventually(() -> ask("connections"), "1 1 1");
            IMap<String, String> stock = client.getMap(s.name());
            for (String key : spread("key")) {
                stock.set(key, key);
                assertThat(stock.get(key)).isEqualTo(key);
            }
        });
        scenario("Security", "a wrong password is refused", s -> {
            int before = Integer.parseInt(ask("failed-logins"));
            Consumer<ClientConfig> impatient = config ->
                    config.getConnectionStrategyConfig().getConnectionRetryConfig().setClusterConnectTimeoutMillis(500);
            assertThatIllegalStateException()
                    .isThrownBy(() -> connect(login("shop", "wrong").andThen(impatient)))
                    .withMessageContaining("Unable to connect to any cluster");
            assertThat(Integer.parseInt(ask("failed-logins"))).isGreaterThan(before);
        });
        scenario("Security", "a reader cannot write", s -> {
            connect(login("shop", PASSWORD)).getMap(s.name()).set("nuts", 1);
            IMap<String, Integer> stock = connect(login("reader", PASSWORD)).getMap(s.name());
            assertThatThrownBy(() -> stock.set("nuts", 2))
                    .isInstanceOf(SecurityException.class)
                    .hasMessageContaining("needs the role `read-write`");
            assertThat(stock.get("nuts")).isEqualTo(1);
        });
        scenario("Security", "the open-source client has no TLS", s -> assertThatIllegalStateException()
                .isThrownBy(() -> connect(config ->
                        config.getNetworkConfig().setSSLConfig(new SSLConfig().setEnabled(true))))
                .withMessage("SSL/TLS requires Hazelcast Enterprise Edition"));
    }

    /** It is given one address, so it must learn the others. */
    private static Consumer<ClientConfig> login(String user, String password) {
        return config -> {
            config.getNetworkConfig().setAddresses(PLAIN_MEMBERS.subList(0, 1));
            config.getSecurityConfig().setUsernamePasswordIdentityConfig(user, password);
        };
    }
}
