package differential.scenarios;

import com.hazelcast.core.EntryEvent;
import com.hazelcast.core.EntryListener;
import com.hazelcast.map.MapEvent;
import com.hazelcast.map.listener.EntryRemovedListener;
import com.hazelcast.map.listener.EntryUpdatedListener;
import com.hazelcast.map.listener.MapListener;
import differential.Inbox;
import differential.Show;
import java.util.function.Function;

/** A listener to any kind of map. */
record EntryEvents<K, V>(Inbox inbox, String label, Function<EntryEvent<K, V>, String> lane)
        implements EntryListener<K, V> {

    /** One whose events are in order for each key. */
    static <K, V> EntryEvents<K, V> byKey(Inbox inbox, String label) {
        return new EntryEvents<>(inbox, label, event -> Show.of(event.getKey()));
    }

    /** One whose events are in order for each value of a key, since a MultiMap keeps those in a set. */
    static <K, V> EntryEvents<K, V> byPair(Inbox inbox, String label) {
        return new EntryEvents<>(inbox, label, event -> {
            V value = event.getValue() == null ? event.getOldValue() : event.getValue();
            return Show.of(event.getKey()) + "/" + Show.of(value);
        });
    }

    /** A listener that asks the server for two types of event only. */
    MapListener updatesAndRemovals() {
        final class Narrow implements EntryUpdatedListener<K, V>, EntryRemovedListener<K, V> {
            @Override
            public void entryUpdated(EntryEvent<K, V> event) {
                hear(event);
            }

            @Override
            public void entryRemoved(EntryEvent<K, V> event) {
                hear(event);
            }

            @Override
            public String toString() {
                return label + " of updates and removals";
            }
        }
        return new Narrow();
    }

    @Override
    public void entryAdded(EntryEvent<K, V> event) {
        hear(event);
    }

    @Override
    public void entryUpdated(EntryEvent<K, V> event) {
        hear(event);
    }

    @Override
    public void entryRemoved(EntryEvent<K, V> event) {
        hear(event);
    }

    @Override
    public void entryEvicted(EntryEvent<K, V> event) {
        hear(event);
    }

    @Override
    public void entryExpired(EntryEvent<K, V> event) {
        hear(event);
    }

    @Override
    public void mapCleared(MapEvent event) {
        hear(event);
    }

    @Override
    public void mapEvicted(MapEvent event) {
        hear(event);
    }

    private void hear(EntryEvent<K, V> event) {
        String values = Show.of(event.getOldValue()) + " -> " + Show.of(event.getValue());
        inbox.add(label + " " + lane.apply(event), event.getEventType() + " " + values);
    }

    private void hear(MapEvent event) {
        inbox.add(label, event.getEventType() + " " + event.getNumberOfEntriesAffected());
    }

    @Override
    public String toString() {
        return label;
    }
}
