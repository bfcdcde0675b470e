package interop;

import static interop.Harness.ask;
import static interop.Harness.scenario;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import com.hazelcast.config.MapConfig;
import com.hazelcast.config.MapStoreConfig;
import com.hazelcast.map.IMap;
import com.hazelcast.nio.serialization.HazelcastSerializationException;
import com.hazelcast.query.Predicate;
import com.hazelcast.query.Predicates;
import interop.Harness.Scene;
import java.io.IOException;
import java.io.Serializable;
import java.time.Duration;
import java.util.Comparator;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.stream.Stream;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;

/** What Filbert lacks, or has no worker for, fails at once, is counted, and leaves the client usable. */
final class Refusals {
    /** Far below the time for which a client would resend a call. */
    private static final Duration AT_ONCE = Duration.ofSeconds(5);
    private static final String NEEDS_WORKER = "refusals code that needs a worker";

    private Refusals() {}

    static void run() {
        scenario("Refusal", "entry processors", s -> {
            IMap<String, Integer> stock = s.client().getMap(s.name());
            stock.set("nuts", 1);
            needsWorker(s, HazelcastSerializationException.class,
                    () -> stock.executeOnKey("nuts", entry -> entry.setValue(2)));
            assertThat(stock.get("nuts")).isEqualTo(1);
        });
        scenario("Refusal", "executors", s -> {
            Callable<Integer> task = (Callable<Integer> & Serializable) () -> 1;
            needsWorker(s, UnsupportedOperationException.class,
                    () -> s.client().getExecutorService(s.name()).submit(task).get());
        });
        scenario("Refusal", "map loaders", s -> {
            MapStoreConfig store = new MapStoreConfig().setClassName("shop.Store");
            s.client().getConfig().addMapConfig(new MapConfig("stored").setMapStoreConfig(store));
            needsWorker(s, UnsupportedOperationException.class, () -> s.client().getMap("stored").get("nuts"));
        });
        scenario("Refusal", "custom predicates and comparators", s -> {
            IMap<String, Integer> stock = s.client().getMap(s.name());
            stock.putAll(Map.of("nuts", 1, "bolts", 2));
            Predicate<String, Integer> scarce = entry -> entry.getValue() < 2;
            Comparator<Map.Entry<String, Integer>> byCount = Map.Entry.comparingByValue();
            needsWorker(s, UnsupportedOperationException.class, () -> stock.keySet(scarce));
            needsWorker(s, UnsupportedOperationException.class,
                    () -> stock.entrySet(Predicates.pagingPredicate(byCount, 1)));
        });
        scenario("Refusal", "SQL", s -> refused(s, UnsupportedOperationException.class,
                () -> s.client().getSql().execute("SELECT 1").close()));
        scenario("Refusal", "Jet", s -> refused(s, UnsupportedOperationException.class,
                () -> s.client().getJet().getJobs()));
    }

    private static void needsWorker(Scene s, Class<?> expected, ThrowingCallable call) throws IOException {
        int before = Integer.parseInt(ask(NEEDS_WORKER));
        assertThat(refused(s, expected, call)).hasMessageContainingAll("members cannot run", "filbert-java");
        assertThat(Integer.parseInt(ask(NEEDS_WORKER))).as(NEEDS_WORKER).isGreaterThan(before);
    }

    /** The client wraps some errors, so the expected one may be a cause. */
    private static Throwable refused(Scene s, Class<?> expected, ThrowingCallable call) throws IOException {
        int before = Integer.parseInt(ask("refusals"));
        long began = System.nanoTime();
        Throwable thrown = catchThrowable(call);
        assertThat(Duration.ofNanos(System.nanoTime() - began)).isLessThan(AT_ONCE);
        assertThat(Stream.iterate(thrown, Objects::nonNull, Throwable::getCause)).anyMatch(expected::isInstance);
        assertThat(Integer.parseInt(ask("refusals"))).as("the count of refusals").isGreaterThan(before);
        assertThat(s.client().getMap("untouched").isEmpty()).isTrue();
        return thrown;
    }
}
