package differential.scenarios;

import static com.hazelcast.ringbuffer.OverflowPolicy.FAIL;

import com.hazelcast.config.RingbufferConfig;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.ringbuffer.Ringbuffer;
import com.hazelcast.ringbuffer.StaleSequenceException;
import differential.Scenario;
import differential.Stage;
import java.util.Collections;
import java.util.List;

/** A ringbuffer whose items really expire. It is looked at only once they all have. */
final class RingbufferExpiryScenario extends Scenario<Ringbuffer<Object>> {
    private static final int CAPACITY = 4;

    RingbufferExpiryScenario(Stage stage) {
        super(stage, Ringbuffer.class, HazelcastInstance::getRingbuffer);
        stage.client().getConfig().addRingBufferConfig(
                new RingbufferConfig(stage.name()).setCapacity(CAPACITY).setTimeToLiveSeconds(1));
        writes(1, ring -> {
            List<Object> items = Collections.nCopies(dice.between(CAPACITY - 1, CAPACITY), "item");
            long last = ring.addAllAsync(items, FAIL).toCompletableFuture().get();
            while (ring.size() > 0) {
                Thread.sleep(100);
            }
            return List.of(last, ring.headSequence(), ring.tailSequence(), ring.remainingCapacity(), read(ring, last),
                    ring.readManyAsync(last, 0, CAPACITY, null).toCompletableFuture().get().size());
        });
    }

    private static Object read(Ringbuffer<Object> ring, long sequence) throws InterruptedException {
        try {
            return ring.readOne(sequence);
        } catch (StaleSequenceException stale) {
            return "stale";
        }
    }
}
