package differential.scenarios;

import static differential.scenarios.Subject.Part.COORDINATION;
import static differential.scenarios.Subject.Part.DATA;
import static differential.scenarios.Subject.Part.SQL;

import differential.Scenario;
import differential.Stage;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;

/** A scenario by name. One of its steps takes as long as {@code cost} ordinary ones, and it gets that many fewer. */
public record Subject(String name, Part part, int cost, Function<Stage, Scenario<?>> scenario) {
    /** Which Hazelcast is the reference: 5.7 for data and SQL, and 5.4, the last with an open CP subsystem. */
    public enum Part { DATA, SQL, COORDINATION }

    private Subject(String name, Part part, Function<Stage, Scenario<?>> scenario) {
        this(name, part, 1, scenario);
    }

    public static List<Subject> startingWith(String prefix) {
        return all().stream().filter(subject -> subject.name().startsWith(prefix)).toList();
    }

    public int steps(int count) {
        return Math.max(1, count / cost);
    }

    private static List<Subject> all() {
        List<Subject> all = new ArrayList<>(List.of(
                new Subject("objects", DATA, 2, ObjectsScenario::new),
                new Subject("map-entries", DATA, MapScenario::entries),
                new Subject("map-lifetimes", DATA, MapScenario::lifetimes),
                new Subject("map-locks", DATA, MapScenario::keyLocks),
                new Subject("map-expiry", DATA, 600, ExpiryScenario::new),
                new Subject("map-configured", DATA, MapScenario::configured),
                new Subject("map-waiting", DATA, 600, WaitingScenario::new),
                new Subject("cache", DATA, CacheScenario::new),
                new Subject("set", DATA, SetScenario::new),
                new Subject("list", DATA, ListScenario::new),
                new Subject("queue-unbounded", DATA, QueueScenario::unbounded),
                new Subject("queue-bounded", DATA, QueueScenario::bounded),
                new Subject("multimap", DATA, MultiMapScenario::new),
                new Subject("replicated-map", DATA, ReplicatedMapScenario::new),
                new Subject("replicated-expiry", DATA, 600, ReplicatedExpiryScenario::new),
                new Subject("topic-plain", DATA, 4, TopicScenario::plain),
                new Subject("topic-reliable", DATA, 4, TopicScenario::reliable),
                new Subject("ringbuffer-roomy", DATA, 2, RingbufferScenario::roomy),
                new Subject("ringbuffer-wrapping", DATA, RingbufferScenario::wrapping),
                new Subject("ringbuffer-timed", DATA, RingbufferScenario::timed),
                new Subject("ringbuffer-expiry", DATA, 300, RingbufferExpiryScenario::new),
                new Subject("pn-counter", DATA, 2, PnCounterScenario::new),
                new Subject("cardinality-estimator", DATA, 2, EstimatorScenario::new),
                new Subject("flake-ids", DATA, 8, FlakeIdScenario::new),
                new Subject("transactions", DATA, 2, TransactionScenario::new),
                new Subject("sql-json", SQL, 3, stage -> new SqlScenario(stage, "json-flat")),
                new Subject("sql-compact", SQL, 3, stage -> new SqlScenario(stage, "compact")),
                new Subject("cp-lock", COORDINATION, FencedLockScenario::new),
                new Subject("cp-long", COORDINATION, 2, AtomicLongScenario::new),
                new Subject("cp-reference", COORDINATION, 2, AtomicReferenceScenario::new),
                new Subject("cp-semaphore", COORDINATION, SemaphoreScenario::new),
                new Subject("cp-latch", COORDINATION, 2, LatchScenario::new)));
        for (Format format : Format.values()) {
            all.add(new Subject("query-" + format + "-scan", DATA, stage -> new QueryScenario(stage, format, false)));
            all.add(new Subject("query-" + format + "-index", DATA, stage -> new QueryScenario(stage, format, true)));
        }
        return all;
    }
}
