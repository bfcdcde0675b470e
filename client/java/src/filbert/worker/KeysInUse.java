package filbert.worker;

import com.hazelcast.internal.serialization.Data;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/**
 * The keys that are being written to stores. A call that the member has given up may ignore its interrupt, and must not
 * land after a later write to its key.
 */
final class KeysInUse {
    private final Set<Key> busy = new HashSet<>();

    private record Key(String map, Data key) {
    }

    /** Waits until no other job of this JVM has any of the job's keys, and has them while the write lasts. */
    void exclusively(Job job, Runnable write) throws InterruptedException {
        List<Key> keys = job.keys().stream().map(key -> new Key(job.name(), key)).toList();
        synchronized (busy) {
            while (!Collections.disjoint(busy, keys)) {
                busy.wait();
            }
            busy.addAll(keys);
        }
        try {
            write.run();
        } finally {
            synchronized (busy) {
                keys.forEach(busy::remove);
                busy.notifyAll();
            }
        }
    }
}
