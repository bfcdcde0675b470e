package filbert.tests;

import static filbert.tests.Checks.assertCause;
import static filbert.tests.Checks.eventually;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.core.IExecutorService;
import filbert.tests.Code.OutOfStock;
import filbert.tests.Code.WhoRuns;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.RejectedExecutionException;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;

@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class ExecutorsTest {
    private static final BlockingQueue<String> REPORTS = new LinkedBlockingQueue<>();

    @AutoClose
    private final Cluster cluster = Cluster.safe(3);
    private final HazelcastInstance client = cluster.client();

    record Square(int number) implements Callable<Integer>, Serializable {
        @Override
        public Integer call() {
            if (number < 0) {
                throw new OutOfStock("negative");
            }
            return number * number;
        }
    }

    record Report(String text) implements Runnable, Serializable {
        @Override
        public void run() {
            REPORTS.add(text);
        }
    }

    record Endless() implements Runnable, Serializable {
        @Override
        public void run() {
            REPORTS.add("started");
            try {
                new CountDownLatch(1).await();
            } catch (InterruptedException e) {
                REPORTS.add("interrupted");
            }
        }
    }

    @Test
    void callablesReturnTheirResults() throws Exception {
        IExecutorService executor = client.getExecutorService("results");
        assertEquals(9, executor.submit(new Square(3)).get());
        assertEquals(16, executor.submitToKeyOwner(new Square(4), "key").get());
        assertEquals(client.getName(), executor.submit(new WhoRuns()).get());
        List<Integer> squares = new ArrayList<>();
        for (Future<Integer> square : executor.invokeAll(List.of(new Square(1), new Square(2)))) {
            squares.add(square.get());
        }
        assertEquals(List.of(1, 4), squares);
    }

    @Test
    void aTaskForAllMembersHasAResultForEach() throws Exception {
        var results = client.getExecutorService("all").submitToAllMembers(new Square(5));
        assertEquals(client.getCluster().getMembers(), results.keySet());
        for (Future<Integer> result : results.values()) {
            assertEquals(25, result.get());
        }
    }

    @Test
    void runnablesRun() throws Exception {
        IExecutorService executor = client.getExecutorService("runnables");
        assertEquals("done", executor.submit(new Report("submitted"), "done").get());
        executor.execute(new Report("executed"));
        assertEquals(List.of("submitted", "executed"), List.of(REPORTS.take(), REPORTS.take()));
    }

    @Test
    void anExceptionReachesTheCaller() {
        Future<Integer> result = client.getExecutorService("throws").submit(new Square(-1));
        assertEquals("negative", assertCause(OutOfStock.class, result::get).getMessage());
    }

    @Test
    void cancellingInterruptsTheTask() throws Exception {
        Future<?> task = client.getExecutorService("cancel").submit(new Endless());
        assertEquals("started", REPORTS.take());
        assertTrue(task.cancel(true));
        assertEquals("interrupted", REPORTS.take());
        assertThrows(CancellationException.class, task::get);
    }

    @Test
    void aShutdownIsForEveryClient() {
        IExecutorService other = cluster.caller().getExecutorService("closing");
        assertFalse(other.isShutdown());
        client.getExecutorService("closing").shutdown();
        eventually("the shutdown", other::isShutdown);
        assertCause(RejectedExecutionException.class, () -> other.submit(new Square(1)).get());
    }
}
