package differential.scenarios;

import static java.util.concurrent.TimeUnit.HOURS;
import static java.util.concurrent.TimeUnit.SECONDS;

import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import differential.Scenario;
import differential.Stage;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;

/** Locks and lifetimes that really end. Each step waits until they have, so no outcome depends on timing. */
final class WaitingScenario extends Scenario<IMap<String, String>> {
    WaitingScenario(Stage stage) {
        super(stage, IMap.class, HazelcastInstance::getMap);
        writes(1, map -> {
            map.set("idle", "value", 0, SECONDS, 1, HOURS);
            return List.of(
                    leaseOfZero(map), lockedPastItsTtl(map), failedReplaceIsUse(map), destroyedWhileWaiting(map));
        });
    }

    /** Another thread gets the lock, though it was never released. */
    private static List<Boolean> leaseOfZero(IMap<String, String> map) throws InterruptedException {
        boolean first = map.tryLock("leased", 0, SECONDS, 0, SECONDS);
        CompletableFuture.runAsync(() -> map.lock("leased")).join();
        map.forceUnlock("leased");
        return List.of(first, map.isLocked("leased"));
    }

    private static List<Object> lockedPastItsTtl(IMap<String, String> map) throws InterruptedException {
        map.lock("locked");
        map.set("locked", "kept", 1, SECONDS);
        map.set("witness", "", 3, SECONDS);
        awaitEnd(map, "witness");
        List<Object> whileLocked = Arrays.asList(map.get("locked"), map.containsKey("locked"));
        map.unlock("locked");
        awaitEnd(map, "locked");
        return whileLocked;
    }

    /** By now the entry has been idle for over a second, which is as finely as Hazelcast keeps time. */
    private static boolean failedReplaceIsUse(IMap<String, String> map) {
        long before = map.getEntryView("idle").getExpirationTime();
        map.replace("idle", "another value", "new");
        return map.getEntryView("idle").getExpirationTime() - before > 500;
    }

    private static String destroyedWhileWaiting(IMap<String, String> map) {
        map.lock("held");
        CompletionStage<String> put = CompletableFuture.supplyAsync(() -> map.putAsync("held", "late")).join();
        // Writes to a key keep their order, so the put is waiting once this returns. A read could overtake it.
        map.lock("held");
        map.destroy();
        return put.handle((old, error) -> error == null ? "done" : error.getClass().getSimpleName())
                .toCompletableFuture().join();
    }

    private static void awaitEnd(IMap<String, String> map, String key) throws InterruptedException {
        while (map.containsKey(key)) {
            Thread.sleep(100);
        }
    }
}
