package differential;

import com.hazelcast.core.HazelcastInstance;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

/** One thread of one client: what a lock belongs to. */
public final class Caller {
    private final String name;
    private final HazelcastInstance client;
    private ExecutorService thread = Executors.newSingleThreadExecutor();

    Caller(String name, HazelcastInstance client) {
        this.name = name;
        this.client = client;
    }

    public HazelcastInstance client() {
        return client;
    }

    <T> Future<T> start(Callable<T> call) {
        return thread.submit(call);
    }

    /** Leaves a call that never returned behind, with its thread. */
    void abandonCall() {
        stop();
        thread = Executors.newSingleThreadExecutor();
    }

    void stop() {
        thread.shutdownNow();
    }

    @Override
    public String toString() {
        return name;
    }
}
