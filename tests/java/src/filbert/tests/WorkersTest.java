package filbert.tests;

import static filbert.tests.Checks.assertCause;
import static filbert.tests.Checks.assertContains;
import static filbert.tests.Checks.eventually;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;

import com.hazelcast.config.JavaSerializationFilterConfig;
import com.hazelcast.core.EntryAdapter;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.core.HazelcastInstanceAware;
import com.hazelcast.core.IndeterminateOperationStateException;
import com.hazelcast.core.OperationTimeoutException;
import com.hazelcast.map.EntryProcessor;
import com.hazelcast.map.IMap;
import filbert.tests.Code.Add;
import filbert.tests.Code.Person;
import filbert.tests.Code.WhoRuns;
import java.io.IOException;
import java.io.ObjectInputStream;
import java.io.Serializable;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

/** Each test has a cluster of its own, since it matters which workers there are. */
class WorkersTest {
    @AutoClose
    private final Cluster cluster = new Cluster(1,
        "--set", "structure.hasty.worker.timeout=3s", "--set", "structure.patient.worker.timeout=1h");
    private final HazelcastInstance caller = cluster.caller();

    /** Puts its process's id in the queue `started`, and waits for an item in `go`. As a processor it then adds 100. */
    static final class Stall implements EntryProcessor<String, Integer, Integer>, Callable<Integer>,
            HazelcastInstanceAware {
        private static final long serialVersionUID = 1;
        private transient HazelcastInstance instance;

        @Override
        public void setHazelcastInstance(HazelcastInstance instance) {
            this.instance = instance;
        }

        @Override
        public Integer call() {
            instance.getQueue("started").add(ProcessHandle.current().pid());
            while (instance.getQueue("go").isEmpty()) {
                LockSupport.parkNanos(50_000_000);
            }
            return 0;
        }

        @Override
        public Integer process(Map.Entry<String, Integer> entry) {
            call();
            return new Add<String>(100).process(entry);
        }
    }

    /** Counts how often it is deserialized. */
    static final class Banned implements EntryProcessor<String, Object, String> {
        static final AtomicInteger READS = new AtomicInteger();
        private static final long serialVersionUID = 1;

        @Override
        public String process(Map.Entry<String, Object> entry) {
            return "ran";
        }

        private void readObject(ObjectInputStream in) throws IOException, ClassNotFoundException {
            READS.incrementAndGet();
            in.defaultReadObject();
        }
    }

    record Pid() implements EntryProcessor<String, Integer, Long>, Callable<Long>, Serializable {
        @Override
        public Long call() {
            return ProcessHandle.current().pid();
        }

        @Override
        public Long process(Map.Entry<String, Integer> entry) {
            return call();
        }
    }

    private static void assertNamesTheJar(Executable call) {
        assertContains(assertThrows(Exception.class, call).getMessage(), "filbert-java");
    }

    private Child whoStarted(List<Child> workers) throws InterruptedException {
        long pid = caller.<Long>getQueue("started").take();
        return workers.stream().filter(worker -> worker.pid() == pid).findFirst().orElseThrow();
    }

    /** A call that waited for a worker would wait an hour here. */
    @Test
    void withNoWorkerEveryCallFailsAtOnceAndNamesTheJar() {
        IMap<String, Integer> map = caller.getMap("patient");
        map.set("a", 1);
        assertNamesTheJar(() -> map.executeOnKey("a", new Add<>(1)));
        assertNamesTheJar(() -> map.executeOnEntries(new Add<>(1)));
        assertNamesTheJar(() -> map.keySet(entry -> true));
        // The client wraps whatever refuses a listener.
        Exception wrapped = assertThrows(Exception.class,
            () -> map.addEntryListener(new EntryAdapter<String, Integer>(), entry -> true, true));
        assertNamesTheJar(() -> {
            throw wrapped.getCause();
        });
        assertNamesTheJar(() -> map.project(Map.Entry::getKey));
        assertNamesTheJar(() -> caller.getExecutorService("patient").submit(new Pid()).get());
        assertNamesTheJar(() -> caller.getCPSubsystem().getAtomicLong("patient").alter(value -> 1L));
        assertEquals(1, map.put("a", 2));
        cluster.command("config", "set", "structure.patient.store", Database.ByName.class.getName());
        assertNamesTheJar(() -> map.get("missing"));
        assertNamesTheJar(() -> map.set("a", 3));
        assertEquals(2, map.get("a"));
    }

    @Test
    void theJarAloneServesOnceItHasTheClass() throws Exception {
        IMap<String, Integer> map = caller.getMap("served");
        cluster.workerWithoutClasses();
        String refusal = assertThrows(RuntimeException.class, () -> map.executeOnKey("a", new Pid())).getMessage();
        assertContains(refusal, "ClassNotFoundException: " + Pid.class.getName());
        long able = cluster.worker().pid();
        for (int i = 0; i < 10; i++) {
            assertEquals(able, map.executeOnKey("k" + i, new Pid()));
        }
        assertEquals(able, caller.getExecutorService("served").submit(new Pid()).get());
        caller.getMap("people").set("ada", new Person("Ada", 36));
        assertEquals(Set.of("ada"), caller.<String, Person>getMap("people").keySet(it -> it.getValue().age() == 36));
    }

    @Test
    void aClientThatHasShutDownIsNoWorker() {
        IMap<String, Integer> map = caller.getMap("served");
        HazelcastInstance worker = cluster.client();
        assertEquals(worker.getName(), map.executeOnKey("a", new WhoRuns()));
        worker.shutdown();
        assertNamesTheJar(() -> map.executeOnKey("a", new WhoRuns()));
    }

    @Test
    void aWorkerHonoursItsSerializationFilter() {
        JavaSerializationFilterConfig filter = new JavaSerializationFilterConfig().setDefaultsDisabled(true);
        filter.getBlacklist().addClasses(Banned.class.getName());
        cluster.client(config -> config.getSerializationConfig().setJavaSerializationFilterConfig(filter));
        IMap<String, Object> map = caller.getMap("filtered");
        map.set("a", new Banned());
        assertContains(assertThrows(RuntimeException.class, () -> map.executeOnKey("b", new Banned())).getMessage(),
            Banned.class.getName());
        assertThrows(RuntimeException.class, () -> map.executeOnKey("a", entry -> entry.getValue() != null));
        assertEquals(0, Banned.READS.get());
        assertEquals("b", map.executeOnKey("b", Map.Entry::getKey));
    }

    @Test
    void aJobTooLargeToAnswerFailsAndLeavesTheWorkerServing() {
        cluster.client();
        IMap<String, Integer> map = caller.getMap("patient");
        String refusal = assertThrows(RuntimeException.class, () -> map.executeOnKey("a", entry -> {
            entry.setValue(100);
            return new byte[33 << 20];
        })).getMessage();
        assertContains(refusal, "too large");
        assertEquals(1, map.executeOnKey("a", new Add<>(1)));
    }

    @Test
    void stalledJobsHoldUpNoOtherKeyAndNoRead() throws Exception {
        cluster.client();
        IMap<String, Integer> map = caller.getMap("patient");
        map.set("a", 1);
        List<CompletableFuture<Integer>> stalled = IntStream.range(0, 20)
            .mapToObj(i -> map.submitToKey(i == 0 ? "a" : "k" + i, new Stall()).toCompletableFuture()).toList();
        eventually("every job to start", () -> caller.getQueue("started").size() == stalled.size());
        assertEquals(1, map.get("a"));
        assertEquals(1, map.executeOnKey(neighbourOf("a"), new Add<>(1)));
        assertEquals(1, map.put(neighbourOf("a"), 2));
        assertFalse(stalled.stream().anyMatch(Future::isDone));
        caller.getQueue("go").add(true);
        assertEquals(101, stalled.get(0).get());
    }

    /** Another key in the same partition. */
    private String neighbourOf(String key) {
        int partition = caller.getPartitionService().getPartition(key).getPartitionId();
        return IntStream.range(0, 100_000).mapToObj(i -> "n" + i)
            .filter(name -> caller.getPartitionService().getPartition(name).getPartitionId() == partition)
            .findFirst().orElseThrow();
    }

    @Test
    @Tag("faults")
    void aKilledWorkersProcessorGoesToAnotherAndCountsOnce() throws Exception {
        List<Child> workers = List.of(cluster.worker(), cluster.worker());
        IMap<String, Integer> map = caller.getMap("patient");
        Future<Integer> sum = map.submitToKey("a", new Stall()).toCompletableFuture();
        Child first = whoStarted(workers);
        first.kill();
        assertNotEquals(first, whoStarted(workers));
        caller.getQueue("go").add(true);
        assertEquals(100, sum.get());
        assertEquals(100, map.get("a"));
    }

    @Test
    @Tag("faults")
    void aKilledWorkersTaskIsNotRepeatedAndItsKeyIsFreed() throws Exception {
        List<Child> workers = List.of(cluster.worker());
        IMap<String, Integer> map = caller.getMap("patient");
        Future<Integer> sum = map.submitToKey("a", new Stall()).toCompletableFuture();
        Future<Integer> task = caller.getExecutorService("tasks").submit(new Stall());
        whoStarted(workers);
        whoStarted(workers).kill();
        assertNamesTheJar(sum::get);
        assertCause(IndeterminateOperationStateException.class, task::get);
        assertNull(map.put("a", 1));
    }

    @Test
    @Tag("faults")
    void aFrozenWorkerLosesItsKeyAndItsLateResultIsDropped() throws Exception {
        Child worker = cluster.worker();
        IMap<String, Integer> map = caller.getMap("hasty");
        Future<Integer> sum = map.submitToKey("a", new Stall()).toCompletableFuture();
        whoStarted(List.of(worker)).freeze();
        assertNull(cluster.caller().getMap("hasty").put("a", 1));
        assertContains(assertCause(OperationTimeoutException.class, sum::get).getMessage(), "worker.timeout");
        stopBeingHasty();
        caller.getQueue("go").add(true);
        worker.thaw();
        assertEquals(2, map.executeOnKey("a", new Add<>(1)));
        assertEquals(2, map.get("a"));
    }

    @Test
    @Tag("faults")
    void aFrozenWorkerIsPassedOverOnceItHasMissedAJob() throws Exception {
        List<Child> workers = List.of(cluster.worker(), cluster.worker());
        IMap<String, Integer> map = caller.getMap("hasty");
        Future<Integer> sum = map.submitToKey("a", new Stall()).toCompletableFuture();
        whoStarted(workers).freeze();
        assertCause(OperationTimeoutException.class, sum::get);
        stopBeingHasty();
        for (int expected = 1; expected <= 10; expected++) {
            assertEquals(expected, map.executeOnKey("a", new Add<>(1)));
        }
    }

    /** For the jobs that must succeed, however slowly a worker gets going. */
    private void stopBeingHasty() {
        cluster.command("config", "set", "structure.hasty.worker.timeout", "1h");
    }
}
