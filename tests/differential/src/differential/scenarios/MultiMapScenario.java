package differential.scenarios;

import static differential.Deliberate.inAnyOrder;
import static differential.scenarios.Samples.anyTimeout;
import static java.util.concurrent.TimeUnit.HOURS;
import static java.util.concurrent.TimeUnit.MILLISECONDS;

import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.multimap.MultiMap;
import differential.Stage;
import java.util.UUID;

final class MultiMapScenario extends KeyLockScenario<MultiMap<String, String>> {
    MultiMapScenario(Stage stage) {
        super(stage, MultiMap.class, HazelcastInstance::getMultiMap);
        writes(14, map -> map.put(writableKey(), value()));
        writes(4, map -> map.putAllAsync(writableKey(), dice.several(0, 3, this::value)));
        writes(5, map -> map.remove(writableKey(), value()));
        writes(2, map -> inAnyOrder(map.remove(writableKey())));
        does(2, map -> map.delete(writableKey()));
        does(1, MultiMap::clear);
        reads(4, map -> inAnyOrder(map.get(key())));
        reads(2, map -> map.valueCount(key()));
        reads(2, map -> map.containsKey(key()));
        reads(2, map -> map.containsValue(value()));
        reads(2, map -> map.containsEntry(key(), value()));
        reads(2, MultiMap::size);
        reads(2, map -> inAnyOrder(map.keySet()));
        reads(1, map -> inAnyOrder(map.values()));
        reads(2, map -> inAnyOrder(map.entrySet()));
        listens(4, this::addListener, MultiMap::removeEntryListener);
        if (dice.flip()) {
            lockCalls();
        } else {
            does(1, MultiMap::destroy);
        }
    }

    private void lockCalls() {
        triesLock(4, MultiMap::tryLock);
        triesLock(3, (map, key) -> map.tryLock(key, dice.pick(0, 2), MILLISECONDS, lease(), HOURS));
        triesOpenLock(2, (map, key) -> map.tryLock(key, anyTimeout(dice), MILLISECONDS));
        locks(2, MultiMap::lock);
        locks(1, (map, key) -> map.lock(key, lease(), HOURS));
        unlocks(12, MultiMap::unlock);
        forcesOpen(2, MultiMap::forceUnlock);
        reads(3, map -> map.isLocked(key()));
    }

    private UUID addListener(MultiMap<String, String> map, String label) {
        EntryEvents<String, String> listener = EntryEvents.byPair(inbox, label);
        return dice.oneIn(3)
                ? map.addEntryListener(listener, key(), dice.flip())
                : map.addEntryListener(listener, dice.flip());
    }
}
