package differential.scenarios;

import static differential.Deliberate.inAnyOrder;

import com.hazelcast.collection.ISet;
import com.hazelcast.core.HazelcastInstance;
import differential.Stage;

final class SetScenario extends CollectionScenario<ISet<Object>> {
    SetScenario(Stage stage) {
        super(stage, ISet.class, HazelcastInstance::getSet);
        reads(5, set -> inAnyOrder(set::iterator));
        listens(3, (set, label) -> addListener(set, label, false), ISet::removeItemListener);
    }
}
