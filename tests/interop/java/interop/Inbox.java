package interop;

import static interop.Harness.DEADLINE_SECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import com.hazelcast.collection.ItemEvent;
import com.hazelcast.collection.ItemListener;
import com.hazelcast.core.EntryAdapter;
import com.hazelcast.core.EntryEvent;
import com.hazelcast.core.EntryEventType;
import com.hazelcast.core.EntryListener;
import com.hazelcast.map.MapEvent;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/** What listeners have heard, as text. */
final class Inbox {
    private final BlockingQueue<String> heard = new LinkedBlockingQueue<>();

    void put(Object event) {
        heard.add(String.valueOf(event));
    }

    List<String> peek() {
        return List.copyOf(heard);
    }

    List<String> take(int count) throws InterruptedException {
        List<String> taken = new ArrayList<>();
        while (taken.size() < count) {
            String event = heard.poll(DEADLINE_SECONDS, SECONDS);
            assertThat(event).withFailMessage("heard %d of %d: %s", taken.size(), count, taken).isNotNull();
            taken.add(event);
        }
        return taken;
    }

    /** Checks the next events, in order. */
    void hears(String... events) throws InterruptedException {
        assertThat(take(events.length)).containsExactly(events);
    }

    /** A listener that notes the given kinds of event, like {@code UPDATED nuts 1>2} or {@code CLEAR_ALL}. */
    <K, V> EntryListener<K, V> onEntries(EntryEventType... kinds) {
        Set<EntryEventType> wanted = Set.of(kinds);
        return new EntryAdapter<>() {
            @Override
            public void onEntryEvent(EntryEvent<K, V> event) {
                if (wanted.contains(event.getEventType())) {
                    put("%s %s %s>%s".formatted(
                            event.getEventType(), event.getKey(), event.getOldValue(), event.getValue()));
                }
            }

            @Override
            public void onMapEvent(MapEvent event) {
                if (wanted.contains(event.getEventType())) {
                    put(event.getEventType());
                }
            }
        };
    }

    /** A listener that notes events like {@code ADDED job}. */
    <T> ItemListener<T> onItems() {
        return new ItemListener<>() {
            @Override
            public void itemAdded(ItemEvent<T> event) {
                put("ADDED " + event.getItem());
            }

            @Override
            public void itemRemoved(ItemEvent<T> event) {
                put("REMOVED " + event.getItem());
            }
        };
    }
}
