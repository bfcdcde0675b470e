package differential.scenarios;

import static differential.Deliberate.entryView;
import static differential.Deliberate.inAnyOrder;
import static differential.scenarios.Samples.anyTimeout;
import static java.util.concurrent.TimeUnit.HOURS;
import static java.util.concurrent.TimeUnit.MILLISECONDS;

import com.hazelcast.config.EvictionPolicy;
import com.hazelcast.config.MapConfig;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import com.hazelcast.map.listener.MapListener;
import differential.Dice;
import differential.Stage;
import java.util.LinkedHashSet;
import java.util.UUID;

/** A map of strings. Lifetimes and leases are hours long, so nothing expires: see {@link ExpiryScenario}. */
final class MapScenario extends KeyLockScenario<IMap<String, String>> {
    private boolean evicts;

    private MapScenario(Stage stage) {
        super(stage, IMap.class, HazelcastInstance::getMap);
        singleKeyCalls();
        bulkWrites();
        listens(5, this::addListener, IMap::removeEntryListener);
    }

    static MapScenario entries(Stage stage) {
        MapScenario scenario = new MapScenario(stage);
        scenario.bulkReads();
        scenario.does(1, IMap::destroy);
        return scenario;
    }

    static MapScenario lifetimes(Stage stage) {
        MapScenario scenario = new MapScenario(stage);
        scenario.lifetimeCalls();
        return scenario;
    }

    /** A map that a client has given default lifetimes, and limits that it never reaches. */
    static MapScenario configured(Stage stage) {
        Dice dice = stage.dice();
        MapConfig config = new MapConfig(stage.name())
                .setTimeToLiveSeconds(dice.pick(0, 7200, 18_000, Integer.MAX_VALUE - 1, Integer.MAX_VALUE))
                .setMaxIdleSeconds(dice.pick(0, 3600, 10_800, Integer.MAX_VALUE))
                .setBackupCount(dice.between(0, 2));
        config.getEvictionConfig()
                .setEvictionPolicy(dice.pick(EvictionPolicy.values()))
                .setSize(dice.pick(100_000, Integer.MAX_VALUE));
        stage.client().getConfig().addMapConfig(config);
        MapScenario scenario = lifetimes(stage);
        scenario.evicts = config.getEvictionConfig().getEvictionPolicy() != EvictionPolicy.NONE;
        return scenario;
    }

    static MapScenario keyLocks(Stage stage) {
        MapScenario scenario = new MapScenario(stage);
        scenario.lockCalls();
        return scenario;
    }

    private void singleKeyCalls() {
        writes(4, map -> map.put(writableKey(), value()));
        writes(1, map -> map.putAsync(writableKey(), value()));
        does(2, map -> map.set(writableKey(), value()));
        writes(2, map -> map.putIfAbsent(writableKey(), value()));
        writes(2, map -> map.replace(writableKey(), value()));
        writes(3, map -> map.replace(writableKey(), value(), value()));
        writes(2, map -> map.tryPut(key(), value(), 0, MILLISECONDS));
        writes(1, map -> map.tryPut(writableKey(), value(), anyTimeout(dice), MILLISECONDS));
        writes(1, map -> map.tryRemove(writableKey(), anyTimeout(dice), MILLISECONDS));
        writes(1, map -> map.remove(writableKey()));
        writes(2, map -> map.remove(writableKey(), value()));
        writes(1, map -> map.tryRemove(key(), 0, MILLISECONDS));
        does(1, map -> map.delete(writableKey()));
        writes(1, map -> map.deleteAsync(writableKey()));
        writes(1, map -> map.evict(writableKey()));
        writes(1, map -> map.merge(writableKey(), value(), (old, given) -> old.equals(given) ? null : given));
        reads(3, map -> map.get(key()));
        reads(1, map -> map.containsKey(key()));
        reads(5, map -> entryView(map.getEntryView(key()), evicts));
    }

    private void bulkWrites() {
        does(2, map -> map.putAll(Samples.entries(dice)));
        does(1, map -> map.setAll(Samples.entries(dice)));
        does(1, map -> map.removeAll(Samples.filter(dice)));
        does(1, IMap::clear);
        does(1, IMap::evictAll);
        reads(2, map -> inAnyOrder(map.entrySet()));
    }

    private void bulkReads() {
        reads(2, IMap::size);
        reads(1, IMap::isEmpty);
        reads(2, map -> map.containsValue(value()));
        reads(2, map -> inAnyOrder(map.keySet()));
        reads(2, map -> inAnyOrder(map.values()));
        reads(2, map -> inAnyOrder(map.getAll(new LinkedHashSet<>(dice.several(0, 4, this::key))).entrySet()));
        reads(1, map -> inAnyOrder(() -> map.iterator(dice.pick(-1, 1, 2, 100, Integer.MAX_VALUE))));
        does(1, IMap::flush);
    }

    private void lifetimeCalls() {
        writes(4, map -> map.put(key(), value(), hours(), HOURS));
        writes(4, map -> map.put(key(), value(), hours(), HOURS, hours(), HOURS));
        does(2, map -> map.set(key(), value(), hours(), HOURS));
        does(2, map -> map.set(key(), value(), hours(), HOURS, hours(), HOURS));
        writes(2, map -> map.putIfAbsent(key(), value(), hours(), HOURS));
        writes(2, map -> map.putIfAbsent(key(), value(), hours(), HOURS, hours(), HOURS));
        does(2, map -> map.putTransient(key(), value(), hours(), HOURS));
        does(2, map -> map.putTransient(key(), value(), hours(), HOURS, hours(), HOURS));
        writes(6, map -> map.setTtl(key(), hours(), HOURS));
        reads(30, map -> entryView(map.getEntryView(key()), evicts));
    }

    private void lockCalls() {
        triesLock(4, IMap::tryLock);
        triesLock(3, (map, key) -> map.tryLock(key, dice.pick(0, 2), MILLISECONDS, lease(), HOURS));
        triesOpenLock(2, (map, key) -> map.tryLock(key, anyTimeout(dice), MILLISECONDS));
        locks(2, IMap::lock);
        locks(1, (map, key) -> map.lock(key, lease(), HOURS));
        unlocks(12, IMap::unlock);
        forcesOpen(2, IMap::forceUnlock);
        writes(3, map -> map.tryPut(key(), value(), 2, MILLISECONDS));
        writes(2, map -> map.tryRemove(key(), 2, MILLISECONDS));
        reads(5, map -> map.isLocked(key()));
    }

    private UUID addListener(IMap<String, String> map, String label) {
        EntryEvents<String, String> all = EntryEvents.byKey(inbox, label);
        MapListener listener = dice.oneIn(5) ? all.updatesAndRemovals() : all;
        boolean withValues = !dice.oneIn(3);
        return switch (dice.below(6)) {
            case 0 -> map.addEntryListener(listener, key(), withValues);
            case 1, 2 -> map.addEntryListener(listener, Samples.filter(dice), withValues);
            case 3 -> map.addEntryListener(listener, Samples.filter(dice), key(), withValues);
            default -> map.addEntryListener(listener, withValues);
        };
    }

    /** Zero is for ever, and a negative time is the map's default. */
    private long hours() {
        return dice.orEdge((long) dice.between(-1, 4));
    }
}
