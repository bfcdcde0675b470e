package differential.scenarios;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import com.hazelcast.cp.CPSubsystem;
import com.hazelcast.cp.ICountDownLatch;
import differential.Stage;

final class LatchScenario extends CpScenario<ICountDownLatch> {
    LatchScenario(Stage stage) {
        super(stage, ICountDownLatch.class, CPSubsystem::getCountDownLatch);
        writes(10, latch -> latch.trySetCount(dice.between(0, 3)));
        does(16, ICountDownLatch::countDown);
        reads(12, ICountDownLatch::getCount);
        reads(8, latch -> latch.await(dice.pick(-1, 0, 2), MILLISECONDS));
    }
}
