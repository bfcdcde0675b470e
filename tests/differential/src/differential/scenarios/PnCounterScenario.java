package differential.scenarios;

import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.crdt.pncounter.PNCounter;
import differential.Scenario;
import differential.Stage;

final class PnCounterScenario extends Scenario<PNCounter> {
    PnCounterScenario(Stage stage) {
        super(stage, PNCounter.class, HazelcastInstance::getPNCounter);
        writes(6, counter -> counter.addAndGet(delta()));
        writes(6, counter -> counter.getAndAdd(delta()));
        writes(6, counter -> counter.subtractAndGet(delta()));
        writes(6, counter -> counter.getAndSubtract(delta()));
        writes(3, PNCounter::incrementAndGet);
        writes(3, PNCounter::getAndDecrement);
        does(2, PNCounter::reset);
        does(1, PNCounter::destroy);
        reads(10, PNCounter::get);
    }

    private long delta() {
        long usual = dice.between(-5, 5);
        return dice.oneIn(3) ? dice.orEdge(usual) : usual;
    }
}
