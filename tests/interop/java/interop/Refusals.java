package interop;

import static interop.Harness.ask;
import static interop.Harness.scenario;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import com.hazelcast.map.IMap;
import com.hazelcast.nio.serialization.HazelcastSerializationException;
import interop.Harness.Scene;
import java.io.IOException;
import java.io.Serializable;
import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.stream.Stream;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;

/** What needs Java on the server fails at once, is counted, and leaves the client usable. */
final class Refusals {
    /** Far below the time for which a client would resend a call. */
    private static final Duration AT_ONCE = Duration.ofSeconds(5);

    private Refusals() {}

    static void run() {
        scenario("Refusal", "entry processors", s -> {
            IMap<String, Integer> stock = s.client().getMap(s.name());
            stock.set("nuts", 1);
            refused(s, HazelcastSerializationException.class,
                    () -> stock.executeOnKey("nuts", entry -> entry.setValue(2)));
        });
        scenario("Refusal", "executors", s -> {
            Callable<Integer> task = (Callable<Integer> & Serializable) () -> 1;
            refused(s, UnsupportedOperationException.class,
                    () -> s.client().getExecutorService(s.name()).submit(task).get());
        });
        scenario("Refusal", "SQL", s -> refused(s, UnsupportedOperationException.class,
                () -> s.client().getSql().execute("SELECT 1").close()));
        scenario("Refusal", "transactions", s -> refused(s, UnsupportedOperationException.class,
                () -> s.client().newTransactionContext().beginTransaction()));
        scenario("Refusal", "Jet", s -> refused(s, UnsupportedOperationException.class,
                () -> s.client().getJet().getJobs()));
    }

    /** The client wraps some errors, so the expected one may be a cause. */
    private static void refused(Scene s, Class<?> expected, ThrowingCallable call) throws IOException {
        int before = Integer.parseInt(ask("refusals"));
        long began = System.nanoTime();
        Throwable thrown = catchThrowable(call);
        assertThat(Duration.ofNanos(System.nanoTime() - began)).isLessThan(AT_ONCE);
        assertThat(Stream.iterate(thrown, Objects::nonNull, Throwable::getCause)).anyMatch(expected::isInstance);
        assertThat(Integer.parseInt(ask("refusals"))).as("the count of refusals").isGreaterThan(before);
        assertThat(s.client().getMap("untouched").isEmpty()).isTrue();
    }
}
