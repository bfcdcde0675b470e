package interop;

import static com.hazelcast.core.EntryEventType.ADDED;
import static interop.Harness.eventually;
import static interop.Harness.spread;
import static org.assertj.core.api.Assertions.assertThat;

import com.hazelcast.collection.ICollection;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.topic.ITopic;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiFunction;
import java.util.function.Function;

/** Listeners on structures of one kind that are spread over the members, to leave before a fault. */
final class Echo {
    static final List<String> STRUCTURES =
            List.of("Map", "Set", "Queue", "List", "MultiMap", "ReplicatedMap", "Topic", "ReliableTopic");

    private final Inbox inbox = new Inbox();
    /** By name, a way to write a word, which returns the event that the word should give. */
    private final Map<String, Function<String, String>> writes = new LinkedHashMap<>();
    private int round;

    Echo(HazelcastInstance client, String structure, String prefix) {
        spread(prefix).forEach(name -> writes.put(name, listen(client, structure, name)));
    }

    void hearsEachWrite() throws InterruptedException {
        List<String> events = write();
        assertThat(inbox.take(events.size())).containsExactlyInAnyOrderElementsOf(events);
    }

    /** For a new connection, where a client registers again without saying when it has. */
    void hearsAgain() throws Exception {
        List<List<String>> rounds = new ArrayList<>();
        eventually(() -> {
            rounds.add(write());
            return rounds.stream().anyMatch(inbox.peek()::containsAll);
        }, true);
    }

    private List<String> write() {
        round++;
        return writes.keySet().stream().map(name -> writes.get(name).apply(name + "/" + round)).toList();
    }

    private Function<String, String> listen(HazelcastInstance client, String structure, String name) {
        return switch (structure) {
            case "Map" -> {
                client.getMap(name).addEntryListener(inbox.onEntries(ADDED), true);
                yield entries(client.getMap(name)::put);
            }
            case "MultiMap" -> {
                client.getMultiMap(name).addEntryListener(inbox.onEntries(ADDED), true);
                yield entries(client.getMultiMap(name)::put);
            }
            case "ReplicatedMap" -> {
                client.getReplicatedMap(name).addEntryListener(inbox.onEntries(ADDED));
                yield entries(client.getReplicatedMap(name)::put);
            }
            case "Set" -> items(client.getSet(name));
            case "Queue" -> items(client.getQueue(name));
            case "List" -> items(client.getList(name));
            case "Topic" -> messages(client.getTopic(name));
            case "ReliableTopic" -> messages(client.getReliableTopic(name));
            default -> throw new IllegalArgumentException(structure);
        };
    }

    private static Function<String, String> entries(BiFunction<String, Integer, Object> put) {
        return word -> {
            put.apply(word, 1);
            return "ADDED " + word + " null>1";
        };
    }

    private Function<String, String> items(ICollection<String> collection) {
        collection.addItemListener(inbox.onItems(), true);
        return word -> {
            collection.add(word);
            return "ADDED " + word;
        };
    }

    private Function<String, String> messages(ITopic<String> topic) {
        topic.addMessageListener(message -> inbox.put(message.getMessageObject()));
        return word -> {
            topic.publish(word);
            return word;
        };
    }
}
