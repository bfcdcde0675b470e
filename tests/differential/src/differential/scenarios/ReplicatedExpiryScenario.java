package differential.scenarios;

import static java.util.concurrent.TimeUnit.SECONDS;

import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.replicatedmap.ReplicatedMap;
import differential.Scenario;
import differential.Stage;

/** An entry of a ReplicatedMap that really expires. */
final class ReplicatedExpiryScenario extends Scenario<ReplicatedMap<String, String>> {
    private boolean listening;

    ReplicatedExpiryScenario(Stage stage) {
        super(stage, ReplicatedMap.class, HazelcastInstance::getReplicatedMap);
        does(1, map -> {
            if (!listening) {
                listening = true;
                map.addEntryListener(EntryEvents.byKey(inbox, "listener"));
            }
            map.put(Samples.key(dice), Samples.value(dice), 1, SECONDS);
            expectEvents(2);
        });
    }
}
