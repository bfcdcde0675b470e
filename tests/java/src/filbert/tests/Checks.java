package filbert.tests;

import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assertions.fail;

import java.time.Duration;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.function.IntFunction;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.function.Executable;

final class Checks {
    private static final Duration PATIENCE = Duration.ofSeconds(60);

    private Checks() {
    }

    static void eventually(String what, BooleanSupplier condition) {
        long deadline = System.nanoTime() + PATIENCE.toNanos();
        while (!condition.getAsBoolean()) {
            assertTrue(System.nanoTime() < deadline, "gave up waiting for " + what);
            LockSupport.parkNanos(20_000_000);
        }
    }

    /** Asserts that the call throws this class, perhaps as a cause. */
    static <T extends Throwable> T assertCause(Class<T> expected, Executable call) {
        Throwable thrown = assertThrows(Throwable.class, call);
        for (Throwable cause = thrown; cause != null; cause = cause.getCause()) {
            if (expected.isInstance(cause)) {
                return expected.cast(cause);
            }
        }
        return fail("expected " + expected.getName(), thrown);
    }

    static void assertContains(String text, String part) {
        assertTrue(text.contains(part), () -> "expected `" + part + "` in: " + text);
    }

    /** A slow machine can make this pass wrongly, but not fail. */
    static void assertWaits(Future<?> future) {
        assertThrows(TimeoutException.class, () -> future.get(300, TimeUnit.MILLISECONDS));
    }

    /** Locks belong to threads, so each call gets a new one. */
    static <T> Future<T> inThread(Callable<T> call) {
        FutureTask<T> task = new FutureTask<>(call);
        Thread thread = new Thread(task);
        thread.setDaemon(true);
        thread.start();
        return task;
    }

    /** An entry for each key from zero to before `count`. */
    static <V> Map<Integer, V> numbered(int count, IntFunction<V> value) {
        return IntStream.range(0, count).boxed().collect(Collectors.toMap(key -> key, value::apply));
    }
}
