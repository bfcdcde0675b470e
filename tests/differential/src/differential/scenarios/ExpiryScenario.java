package differential.scenarios;

import static java.util.concurrent.TimeUnit.SECONDS;

import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import com.hazelcast.map.listener.EntryExpiredListener;
import differential.Scenario;
import differential.Stage;

/** Entries that really expire. Nothing touches one after it is doomed, so no outcome depends on timing. */
final class ExpiryScenario extends Scenario<IMap<Integer, String>> {
    private static final int KEYS = 20;

    private boolean listening;

    ExpiryScenario(Stage stage) {
        super(stage, IMap.class, HazelcastInstance::getMap);
        does(1, map -> {
            if (!listening) {
                listening = true;
                listen(map, "with values", true);
                listen(map, "without values", false);
            }
            for (int key = 0; key < KEYS; key++) {
                doom(map, key);
            }
            expectEvents(2 * KEYS);
        });
    }

    private void listen(IMap<Integer, String> map, String label, boolean withValues) {
        EntryEvents<Integer, String> events = EntryEvents.byKey(inbox, label);
        map.addEntryListener((EntryExpiredListener<Integer, String>) events::entryExpired, withValues);
    }

    private void doom(IMap<Integer, String> map, int key) {
        String value = Samples.value(dice);
        switch (dice.below(5)) {
            case 0 -> map.put(key, value, 1, SECONDS);
            case 1 -> map.set(key, value, 0, SECONDS, 1, SECONDS);
            case 2 -> map.putIfAbsent(key, value, 1, SECONDS, 3600, SECONDS);
            case 3 -> {
                map.put(key, "long-lived", 3600, SECONDS);
                map.putTransient(key, value, 1, SECONDS);
            }
            default -> {
                map.set(key, value);
                map.setTtl(key, 1, SECONDS);
            }
        }
    }
}
