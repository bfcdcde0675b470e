package filbert.tests;

import static filbert.tests.Checks.assertCause;
import static filbert.tests.Checks.assertContains;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import com.hazelcast.client.config.ClientConfig;
import com.hazelcast.config.MapConfig;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import filbert.tests.Code.Add;
import java.nio.file.Path;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

class RolesTest {
    private static final String PASSWORD = "a password for tests";
    private static final Path USERS = Cluster.write(Cluster.newDirectory("users").resolve("users.toml"), Stream.of(
        "root --role admin",
        "no-worker --role stock*=read-write",
        "blind --role worker:*=read-write",
        "reader --role worker:*=read-write --role stock*=read-only",
        "writer --role worker:stock*=read-write --role stock*=read-write --role payroll=read-write"
    ).map(RolesTest::user).collect(Collectors.joining("\n")));

    @AutoClose
    private final Cluster cluster = new Cluster(1, "--users", USERS.toString(),
        "--set", "structure.stock-stored.store=" + Database.ByName.class.getName());
    private final HazelcastInstance root = cluster.caller(as("root"));
    private final IMap<Integer, Integer> stock = root.getMap("stock");

    private static String user(String arguments) {
        ProcessBuilder command = Cluster.filbert(("user " + arguments).split(" "));
        command.environment().put("FILBERT_PASSWORD", PASSWORD);
        return Child.run(command);
    }

    private static Consumer<ClientConfig> as(String user) {
        return config -> config.getSecurityConfig().setUsernamePasswordIdentityConfig(user, PASSWORD);
    }

    private static void assertNoWorker(Executable call) {
        assertContains(assertThrows(RuntimeException.class, call).getMessage(), "no worker");
    }

    @Test
    void aWorkerNeedsBothItsOwnRoleAndOneForTheMap() {
        stock.set(1, 1);
        IMap<Integer, Integer> own = cluster.client(as("no-worker")).getMap("stock");
        cluster.client(as("blind"));
        assertNoWorker(() -> stock.keySet(entry -> true));
        assertNoWorker(() -> stock.executeOnKey(1, new Add<>(1)));
        assertNoWorker(() -> own.executeOnKey(1, new Add<>(1)));
        assertEquals(1, own.get(1));
    }

    @Test
    void aWorkerThatMayReadServesOnlyQueries() {
        stock.set(1, 1);
        cluster.client(as("reader"));
        assertEquals(Set.of(1), stock.keySet(entry -> true));
        assertNoWorker(() -> stock.executeOnKey(1, new Add<>(1)));
        assertNoWorker(() -> stock.removeAll(entry -> true));
        assertNoWorker(() -> root.getMap("stock-stored").set(1, "one"));
    }

    @Test
    void aWorkerThatMayWriteServesTheMapsThatItsRoleNames() {
        cluster.client(as("reader"));
        cluster.client(as("writer"));
        assertEquals(1, stock.executeOnKey(1, new Add<>(1)));
        root.getMap("stock-stored").set(2, "two");
        assertEquals(Map.of(2, "two"), Database.table("stock-stored").rows);
        assertNoWorker(() -> root.<Integer, Integer>getMap("payroll").executeOnKey(1, new Add<>(1)));
    }

    @Test
    void aServiceThatIsNoAdminMayAskForTheSettingsThatAreInForce() {
        MapConfig section = new MapConfig("stock").setTimeToLiveSeconds(60);
        root.getConfig().addMapConfig(section);
        cluster.client(as("writer")).getConfig().addMapConfig(section);
        stock.set(1, 1);
        assertEquals(60_000, stock.getEntryView(1).getTtl());
    }

    @Test
    @SuppressWarnings("removal")
    void aWorkerDoesNotLendItsRoleToTheCaller() {
        cluster.client(as("root"));
        stock.set(1, 1);
        IMap<Integer, Integer> map = cluster.caller(as("reader")).getMap("stock");
        assertCause(java.security.AccessControlException.class, () -> map.executeOnKey(1, new Add<>(1)));
        assertCause(java.security.AccessControlException.class, () -> cluster.client(as("writer")).getConfig()
            .addMapConfig(new MapConfig("stock").setTimeToLiveSeconds(1)));
        assertEquals(1, stock.get(1));
    }
}
