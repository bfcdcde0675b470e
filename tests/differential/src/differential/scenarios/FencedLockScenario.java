package differential.scenarios;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import com.hazelcast.cp.CPSubsystem;
import com.hazelcast.cp.lock.FencedLock;
import differential.Deliberate;
import differential.Stage;

final class FencedLockScenario extends CpScenario<FencedLock> {
    private final Deliberate.Ranks fences = new Deliberate.Ranks();

    FencedLockScenario(Stage stage) {
        super(stage, FencedLock.class, CPSubsystem::getLock);
        writes(4, lock -> fences.of(lock.tryLockAndGetFence()));
        writes(1, lock -> fences.of(lock.tryLockAndGetFence(dice.pick(Long.MIN_VALUE, -1L, 0L, 2L), MILLISECONDS)));
        writes(1, lock -> !wouldWait(lock) && lock.tryLock(Long.MAX_VALUE, MILLISECONDS));
        writes(3, lock -> wouldWait(lock) ? null : fences.of(lock.lockAndGetFence()));
        does(16, FencedLock::unlock);
        reads(5, lock -> fences.of(lock.getFence()));
        reads(3, FencedLock::isLocked);
        reads(3, FencedLock::isLockedByCurrentThread);
        reads(4, FencedLock::getLockCount);
    }

    private static boolean wouldWait(FencedLock lock) {
        return lock.isLocked() && !lock.isLockedByCurrentThread();
    }
}
