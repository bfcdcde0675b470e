package interop;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import com.hazelcast.client.HazelcastClient;
import com.hazelcast.client.config.ClientConfig;
import com.hazelcast.cluster.Member;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.instance.BuildInfoProvider;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeoutException;
import java.util.function.Consumer;
import java.util.stream.IntStream;

/** Running scenarios, connecting, waiting, and asking things of the driver. */
final class Harness {
    static final List<String> MEMBERS = List.of(System.getenv("INTEROP_MEMBERS").split(","));
    static final String VERSION = BuildInfoProvider.getBuildInfo().getVersion();
    /** Later open-source clients refuse the CP calls. */
    static final boolean HAS_CP = VERSION.startsWith("5.4.");
    static final int DEADLINE_SECONDS = 30;

    private static final BufferedReader ANSWERS =
            new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    private static final ExecutorService BACKGROUND = Executors.newCachedThreadPool();
    /** Locks belong to threads, so the scenarios of a story share one. */
    private static ExecutorService foreground = Executors.newSingleThreadExecutor();
    private static HazelcastInstance client;
    private static HazelcastInstance other;
    private static boolean allPassed = true;

    /** What a scenario is given: two clients, an inbox, and a name that no other scenario uses. */
    record Scene(HazelcastInstance client, HazelcastInstance other, Inbox inbox, String name) {}

    interface Body<T> {
        void run(T given) throws Exception;
    }

    private Harness() {}

    static void runGroup(String name, Runnable group) {
        try {
            // A secured cluster lets in only the clients that its scenarios make.
            if (!"security".equals(name)) {
                client = connect();
                other = connect();
            }
            group.run();
        } finally {
            HazelcastClient.shutdownAll();
        }
    }

    static void scenario(String structure, String title, Body<Scene> body) {
        Scene scene = new Scene(client, other, new Inbox(), structure + " " + title);
        try {
            foreground.submit(() -> {
                body.run(scene);
                return null;
            }).get(3 * DEADLINE_SECONDS, SECONDS);
            System.out.println("@pass " + scene.name());
        } catch (ExecutionException error) {
            fail(scene, error.getCause());
        } catch (TimeoutException | InterruptedException error) {
            fail(scene, error);
            foreground.shutdownNow();
            foreground = Executors.newSingleThreadExecutor();
        }
    }

    private static void fail(Scene scene, Throwable error) {
        allPassed = false;
        System.out.println("@fail " + scene.name());
        System.err.println(scene.name());
        error.printStackTrace();
    }

    static boolean allPassed() {
        return allPassed;
    }

    static HazelcastInstance connect() {
        return connect(config -> { });
    }

    /** Connects a client that lasts until the end of its group. */
    static HazelcastInstance connect(Consumer<ClientConfig> options) {
        ClientConfig config = new ClientConfig()
                .setProperty("hazelcast.logging.type", "none")
                .setProperty("hazelcast.client.invocation.timeout.seconds", String.valueOf(DEADLINE_SECONDS));
        config.getMetricsConfig().setEnabled(false);
        config.getNetworkConfig().setAddresses(MEMBERS).getAutoDetectionConfig().setEnabled(false);
        config.getConnectionStrategyConfig().getConnectionRetryConfig()
                .setInitialBackoffMillis(100)
                .setMaxBackoffMillis(500)
                .setClusterConnectTimeoutMillis(SECONDS.toMillis(2 * DEADLINE_SECONDS));
        PortablePerson.register(config);
        options.accept(config);
        return HazelcastClient.newHazelcastClient(config);
    }

    /** Options for a client with one connection, to the member that the driver kills. */
    static void singleConnection(ClientConfig config) {
        // Client 5.7 then dials only the addresses that it was given, so it needs them all.
        config.setProperty("hazelcast.client.shuffle.member.list", "false").getNetworkConfig().setSmartRouting(false);
    }

    static String ask(String request) throws IOException {
        System.out.println("@ask " + request);
        return ANSWERS.readLine();
    }

    static <T> Future<T> inBackground(Callable<T> call) {
        return BACKGROUND.submit(call);
    }

    static <T> void eventually(Callable<T> read, T expected) throws Exception {
        long deadline = System.nanoTime() + SECONDS.toNanos(DEADLINE_SECONDS);
        for (T found = read.call(); !Objects.equals(found, expected); found = read.call()) {
            assertThat(deadline - System.nanoTime())
                    .withFailMessage("waited for %s, but it is still %s", expected, found)
                    .isPositive();
            Thread.sleep(50);
        }
    }

    static List<Integer> range(int from, int to) {
        return IntStream.range(from, to).boxed().toList();
    }

    /** Enough names for every member to own some. */
    static List<String> spread(String prefix) {
        return range(0, 12).stream().map(number -> prefix + "-" + number).toList();
    }

    static String addressOf(Member member) {
        return member.getAddress().getHost() + ":" + member.getAddress().getPort();
    }
}
