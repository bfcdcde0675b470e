package libraries.stock;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import com.hazelcast.core.HazelcastInstance;
import java.time.Duration;
import java.time.Instant;
import libraries.Grid;
import net.javacrumbs.shedlock.core.LockConfiguration;
import net.javacrumbs.shedlock.core.LockProvider;
import net.javacrumbs.shedlock.core.SimpleLock;
import net.javacrumbs.shedlock.provider.hazelcast4.HazelcastLockProvider;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

/** Two schedulers, each with a client of its own, compete for the same tasks. */
class ShedLockTest {
    private static final Duration LONG = Duration.ofMinutes(5);
    private static final Duration SHORT = Duration.ofSeconds(1);

    @AutoClose("shutdown")
    private static final HazelcastInstance FIRST = Grid.connect();

    @AutoClose("shutdown")
    private static final HazelcastInstance SECOND = Grid.connect();

    private final LockProvider first = new HazelcastLockProvider(FIRST);
    private final LockProvider second = new HazelcastLockProvider(SECOND);

    @Test
    void aTaskIsSkippedWhileItRunsElsewhere() {
        SimpleLock running = first.lock(task("report", LONG, Duration.ZERO)).orElseThrow();
        assertThat(second.lock(task("report", LONG, Duration.ZERO))).isEmpty();
        assertThat(second.lock(task("backup", LONG, Duration.ZERO))).isPresent();

        running.unlock();
        assertThat(second.lock(task("report", LONG, Duration.ZERO))).isPresent();
    }

    @Test
    void aQuickTaskKeepsItsLockForTheLeastTime() {
        first.lock(task("mail", LONG, LONG)).orElseThrow().unlock();

        assertThat(second.lock(task("mail", LONG, LONG))).isEmpty();
    }

    @Test
    void aTaskThatHangsLosesItsLock() {
        LockConfiguration hanging = task("sweep", SHORT, Duration.ZERO);
        assertThat(first.lock(hanging)).isPresent();

        await().until(() -> second.lock(task("sweep", LONG, Duration.ZERO)).isPresent());
        assertThat(Instant.now()).isAfterOrEqualTo(hanging.getLockAtMostUntil());
    }

    private static LockConfiguration task(String name, Duration atMost, Duration atLeast) {
        return new LockConfiguration(Instant.now(), name, atMost, atLeast);
    }
}
