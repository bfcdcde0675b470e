package differential.scenarios;

import static differential.Deliberate.inAnyOrder;
import static java.util.concurrent.TimeUnit.HOURS;

import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.replicatedmap.ReplicatedMap;
import differential.Scenario;
import differential.Stage;
import java.util.UUID;

/** Filbert's ReplicatedMap is linearizable. So is Hazelcast's while it has one member, as here. */
final class ReplicatedMapScenario extends Scenario<ReplicatedMap<String, String>> {
    ReplicatedMapScenario(Stage stage) {
        super(stage, ReplicatedMap.class, HazelcastInstance::getReplicatedMap);
        writes(10, map -> map.put(key(), value()));
        writes(3, map -> map.put(key(), value(), dice.orEdge((long) dice.between(-1, 2)), HOURS));
        does(3, map -> map.putAll(Samples.entries(dice)));
        writes(5, map -> map.remove(key()));
        does(1, ReplicatedMap::clear);
        does(1, ReplicatedMap::destroy);
        reads(5, map -> map.get(key()));
        reads(2, map -> map.containsKey(key()));
        reads(2, map -> map.containsValue(value()));
        reads(2, ReplicatedMap::size);
        reads(1, ReplicatedMap::isEmpty);
        reads(2, map -> inAnyOrder(map.keySet()));
        reads(2, map -> inAnyOrder(map.values()));
        reads(2, map -> inAnyOrder(map.entrySet()));
        listens(4, this::addListener, ReplicatedMap::removeEntryListener);
    }

    private UUID addListener(ReplicatedMap<String, String> map, String label) {
        EntryEvents<String, String> listener = EntryEvents.byKey(inbox, label);
        return switch (dice.below(5)) {
            case 0 -> map.addEntryListener(listener, key());
            case 1 -> map.addEntryListener(listener, Samples.filter(dice));
            case 2 -> map.addEntryListener(listener, Samples.filter(dice), key());
            default -> map.addEntryListener(listener);
        };
    }

    private String key() {
        return Samples.key(dice);
    }

    private String value() {
        return Samples.value(dice);
    }
}
