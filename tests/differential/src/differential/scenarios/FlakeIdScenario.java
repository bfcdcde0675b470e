package differential.scenarios;

import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.flakeidgen.FlakeIdGenerator;
import differential.Deliberate;
import differential.Scenario;
import differential.Stage;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;

/** Ids are unique among all clients, and rise for each. A client fetches a hundred at a time. */
final class FlakeIdScenario extends Scenario<FlakeIdGenerator> {
    private final Set<Long> issued = new HashSet<>();
    private final Map<HazelcastInstance, Deliberate.Ranks> ranksByClient = new HashMap<>();

    FlakeIdScenario(Stage stage) {
        super(stage, FlakeIdGenerator.class, HazelcastInstance::getFlakeIdGenerator);
        writes(1, generator -> {
            Deliberate.Ranks ranks = ranksByClient.computeIfAbsent(caller().client(), client -> new Deliberate.Ranks());
            Set<String> seen = new TreeSet<>();
            for (long id : dice.several(1, 40, generator::newId)) {
                seen.add((issued.add(id) ? "unique, " : "repeated, ") + ranks.of(id));
            }
            return seen;
        });
    }
}
