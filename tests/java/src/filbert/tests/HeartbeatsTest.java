package filbert.tests;

import static filbert.tests.Checks.eventually;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.core.HazelcastInstanceAware;
import com.hazelcast.cp.lock.FencedLock;
import java.io.Serializable;
import java.util.concurrent.Callable;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

@Tag("faults")
class HeartbeatsTest {
    @AutoClose
    private final Cluster cluster = new Cluster(1);

    static final class TakeLock implements Callable<Long>, HazelcastInstanceAware, Serializable {
        private static final long serialVersionUID = 1;
        private transient HazelcastInstance instance;

        @Override
        public void setHazelcastInstance(HazelcastInstance instance) {
            this.instance = instance;
        }

        @Override
        public Long call() {
            return instance.getCPSubsystem().getLock("abandoned").lockAndGetFence();
        }
    }

    /** The idle client's session is the older, and is used for nothing else, so only its heartbeats can keep it. */
    @Test
    void aKilledClientLosesItsLockAndAnIdleOneDoesNot() throws Exception {
        FencedLock kept = cluster.caller().getCPSubsystem().getLock("kept");
        long keptFence = kept.lockAndGetFence();
        Child doomed = cluster.worker();
        HazelcastInstance observer = cluster.caller();
        long lostFence = observer.getExecutorService("tasks").submit(new TakeLock()).get();
        doomed.kill();

        FencedLock abandoned = observer.getCPSubsystem().getLock("abandoned");
        eventually("the end of the session", () -> !abandoned.isLocked());
        assertTrue(abandoned.tryLockAndGetFence() > lostFence);
        assertEquals(keptFence, kept.getFence());
    }
}
