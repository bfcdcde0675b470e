package differential.scenarios;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import com.hazelcast.cp.CPSubsystem;
import com.hazelcast.cp.ISemaphore;
import differential.Stage;

/** The default, session-aware semaphore: a client releases only permits that it acquired. */
final class SemaphoreScenario extends CpScenario<ISemaphore> {
    SemaphoreScenario(Stage stage) {
        super(stage, ISemaphore.class, CPSubsystem::getSemaphore);
        writes(5, semaphore -> semaphore.init(dice.orEdge(dice.between(0, 5))));
        writes(9, semaphore -> semaphore.tryAcquire(permits()));
        writes(2, semaphore -> semaphore.tryAcquire(permits(), dice.pick(Long.MIN_VALUE, -1L, 0L, 2L), MILLISECONDS));
        writes(1, semaphore -> semaphore.availablePermits() > 0 && semaphore.tryAcquire(Long.MAX_VALUE, MILLISECONDS));
        does(3, semaphore -> {
            if (semaphore.availablePermits() > 0) {
                semaphore.acquire();
            }
        });
        does(12, semaphore -> semaphore.release(permits()));
        writes(2, ISemaphore::drainPermits);
        does(4, semaphore -> semaphore.increasePermits(permits()));
        does(3, semaphore -> semaphore.reducePermits(permits()));
        reads(10, ISemaphore::availablePermits);
    }

    /**
     * A client counts even a refused release, and may then think that it holds nothing. If its session is older than
     * one lease by then, it opens another and can no longer release what it holds. Filbert's lease of 30 s is
     * shorter than Hazelcast's, but far longer than an episode.
     */
    @Override
    protected boolean needsNewClients() {
        return true;
    }

    private int permits() {
        int usual = dice.pick(0, 1, 1, 1, 1, 2, 2, 3);
        // After a huge number, little else in an episode matters.
        return dice.oneIn(3) ? dice.orEdge(usual) : usual;
    }
}
