package differential.scenarios;

import com.hazelcast.collection.ICollection;
import com.hazelcast.collection.ItemEvent;
import com.hazelcast.collection.ItemListener;
import com.hazelcast.core.DistributedObject;
import com.hazelcast.core.HazelcastInstance;
import differential.Inbox;
import differential.Scenario;
import differential.Show;
import differential.Stage;
import java.util.Collection;
import java.util.List;
import java.util.UUID;
import java.util.function.BiFunction;

/** What sets, lists and queues have in common. */
abstract class CollectionScenario<T extends ICollection<Object>> extends Scenario<T> {
    CollectionScenario(Stage stage, Class<? super T> type, BiFunction<HazelcastInstance, String, T> open) {
        super(stage, type, open);
        writes(10, collection -> collection.add(item()));
        writes(6, collection -> collection.addAll(items()));
        writes(4, collection -> collection.remove(item()));
        writes(2, collection -> collection.removeAll(items()));
        writes(2, collection -> collection.retainAll(dice.several(0, 9, this::item)));
        does(1, Collection::clear);
        does(1, DistributedObject::destroy);
        reads(3, collection -> collection.contains(item()));
        reads(3, collection -> collection.containsAll(items()));
        reads(2, Collection::size);
        reads(1, Collection::isEmpty);
    }

    final Object item() {
        return Samples.item(dice);
    }

    final List<Object> items() {
        return Samples.items(dice);
    }

    /** Adds a listener, with or without values. Unless {@code ordered}, its events are in order only for each item. */
    final UUID addListener(ICollection<Object> collection, String label, boolean ordered) {
        boolean withValues = dice.flip();
        String fullLabel = label + (withValues ? " with values" : "");
        return collection.addItemListener(new ItemEvents(inbox, fullLabel, ordered), withValues);
    }

    private record ItemEvents(Inbox inbox, String label, boolean ordered) implements ItemListener<Object> {
        @Override
        public void itemAdded(ItemEvent<Object> event) {
            hear(event);
        }

        @Override
        public void itemRemoved(ItemEvent<Object> event) {
            hear(event);
        }

        private void hear(ItemEvent<Object> event) {
            String item = Show.of(event.getItem());
            if (ordered) {
                inbox.add(label, item + " " + event.getEventType());
            } else {
                inbox.add(label + " " + item, event.getEventType().toString());
            }
        }

        @Override
        public String toString() {
            return label;
        }
    }
}
