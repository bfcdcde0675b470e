package differential.scenarios;

import static differential.Deliberate.inAnyOrder;

import com.hazelcast.core.DistributedObject;
import com.hazelcast.core.DistributedObjectEvent;
import com.hazelcast.core.DistributedObjectListener;
import com.hazelcast.core.HazelcastInstance;
import differential.Inbox;
import differential.Scenario;
import differential.Stage;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.function.BiFunction;

/** Objects of every type are created, listed and destroyed, under two names that the types share. */
final class ObjectsScenario extends Scenario<DistributedObject> {
    private static final List<BiFunction<HazelcastInstance, String, DistributedObject>> TYPES = List.of(
            HazelcastInstance::getMap,
            HazelcastInstance::getSet,
            HazelcastInstance::getList,
            HazelcastInstance::getQueue,
            HazelcastInstance::getMultiMap,
            HazelcastInstance::getReplicatedMap,
            HazelcastInstance::getTopic,
            HazelcastInstance::getReliableTopic,
            HazelcastInstance::getRingbuffer,
            HazelcastInstance::getPNCounter,
            HazelcastInstance::getCardinalityEstimator,
            HazelcastInstance::getFlakeIdGenerator);

    private final String prefix;
    private final Map<UUID, HazelcastInstance> listening = new HashMap<>();

    ObjectsScenario(Stage stage) {
        super(stage, DistributedObject.class, HazelcastInstance::getMap);
        prefix = stage.name() + "/";
        does(8, unused -> open("open"));
        does(5, unused -> open("open and destroy").destroy());
        reads(5, unused -> {
            note("getDistributedObjects()");
            return inAnyOrder(list(caller().client()).stream().map(ObjectsScenario::describe).toList());
        });
        listens(1, (unused, label) -> addListener(label),
                (unused, id) -> listening.getOrDefault(id, caller().client()).removeDistributedObjectListener(id));
    }

    @Override
    protected void cleanUp(HazelcastInstance client) {
        super.cleanUp(client);
        list(client).forEach(DistributedObject::destroy);
    }

    private UUID addListener(String label) {
        UUID id = caller().client().addDistributedObjectListener(new Events(inbox, label, prefix));
        listening.put(id, caller().client());
        return id;
    }

    private DistributedObject open(String purpose) {
        DistributedObject object = dice.among(TYPES).apply(caller().client(), prefix + dice.pick("a", "b"));
        note(purpose + " " + describe(object));
        return object;
    }

    private List<DistributedObject> list(HazelcastInstance client) {
        return client.getDistributedObjects().stream().filter(object -> object.getName().contains(prefix)).toList();
    }

    private static String describe(DistributedObject object) {
        return object.getServiceName() + " " + object.getName();
    }

    private record Events(Inbox inbox, String label, String prefix) implements DistributedObjectListener {
        @Override
        public void distributedObjectCreated(DistributedObjectEvent event) {
            hear(event);
        }

        @Override
        public void distributedObjectDestroyed(DistributedObjectEvent event) {
            hear(event);
        }

        private void hear(DistributedObjectEvent event) {
            String name = event.getObjectName().toString();
            if (name.contains(prefix)) {
                inbox.add(label + " " + event.getServiceName() + " " + name, event.getEventType().toString());
            }
        }
    }
}
