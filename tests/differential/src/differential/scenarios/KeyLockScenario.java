package differential.scenarios;

import com.hazelcast.core.DistributedObject;
import com.hazelcast.core.HazelcastInstance;
import differential.Caller;
import differential.Scenario;
import differential.Stage;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiConsumer;
import java.util.function.BiFunction;

/** A map whose keys can be locked. It tracks who holds which, to keep calls that would wait away from them. */
abstract class KeyLockScenario<T extends DistributedObject> extends Scenario<T> {
    /** One of the ways to try for a key's lock. */
    interface Attempt<T> {
        boolean on(T map, String key) throws InterruptedException;
    }

    /** The other keys are never locked, so there is always a free one. */
    private static final List<String> LOCKABLE = Samples.KEYS.subList(0, 3);

    private final Map<String, Deque<Caller>> holds = new HashMap<>();

    KeyLockScenario(Stage stage, Class<? super T> type, BiFunction<HazelcastInstance, String, T> open) {
        super(stage, type, open);
    }

    final void triesLock(int weight, Attempt<T> attempt) {
        writes(weight, map -> {
            String key = dice.among(LOCKABLE);
            boolean acquired = attempt.on(map, key);
            if (acquired) {
                holdsOn(key).push(caller());
            }
            return acquired;
        });
    }

    final void locks(int weight, BiConsumer<T, String> lock) {
        triesLock(weight, (map, key) -> {
            boolean free = isOpen(key);
            if (free) {
                lock.accept(map, key);
            }
            return free;
        });
    }

    /** Tries only for a key that is open, so that the attempt may have any timeout. */
    final void triesOpenLock(int weight, Attempt<T> attempt) {
        triesLock(weight, (map, key) -> isOpen(key) && attempt.on(map, key));
    }

    /** In hours. A negative lease is none. One of zero ends by itself: see {@link WaitingScenario}. */
    final long lease() {
        return dice.pick(1L, 1L, 1L, -1L, Long.MIN_VALUE, 1L << 32, Long.MAX_VALUE);
    }

    final void unlocks(int weight, BiConsumer<T, String> unlock) {
        does(weight, map -> {
            String key = dice.among(LOCKABLE);
            unlock.accept(map, key);
            holdsOn(key).poll();
        });
    }

    final void forcesOpen(int weight, BiConsumer<T, String> forceUnlock) {
        does(weight, map -> {
            String key = dice.among(LOCKABLE);
            forceUnlock.accept(map, key);
            holdsOn(key).clear();
        });
    }

    final String key() {
        return Samples.key(dice);
    }

    final String writableKey() {
        return dice.among(Samples.KEYS.stream().filter(this::isOpen).toList());
    }

    final String value() {
        return Samples.value(dice);
    }

    private boolean isOpen(String key) {
        return holdsOn(key).isEmpty() || holdsOn(key).peek() == caller();
    }

    private Deque<Caller> holdsOn(String key) {
        return holds.computeIfAbsent(key, unheld -> new ArrayDeque<>());
    }
}
