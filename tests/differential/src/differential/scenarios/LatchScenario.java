package differential.scenarios;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import com.hazelcast.cp.CPSubsystem;
import com.hazelcast.cp.ICountDownLatch;
import differential.Stage;

final class LatchScenario extends CpScenario<ICountDownLatch> {
    LatchScenario(Stage stage) {
        super(stage, ICountDownLatch.class, CPSubsystem::getCountDownLatch);
        writes(10, latch -> latch.trySetCount(dice.orEdge(dice.between(0, 3))));
        does(16, ICountDownLatch::countDown);
        reads(12, ICountDownLatch::getCount);
        reads(8, latch -> latch.await(dice.pick(Long.MIN_VALUE, -1L, 0L, 2L), MILLISECONDS));
        reads(2, latch -> latch.getCount() == 0 && latch.await(Samples.anyTimeout(dice), MILLISECONDS));
    }
}
