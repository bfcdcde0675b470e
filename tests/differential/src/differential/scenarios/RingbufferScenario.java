package differential.scenarios;

import com.hazelcast.config.RingbufferConfig;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.ringbuffer.OverflowPolicy;
import com.hazelcast.ringbuffer.ReadResultSet;
import com.hazelcast.ringbuffer.Ringbuffer;
import differential.Scenario;
import differential.Show;
import differential.Stage;
import java.util.Collections;
import java.util.stream.IntStream;

final class RingbufferScenario extends Scenario<Ringbuffer<Object>> {
    private RingbufferScenario(Stage stage) {
        super(stage, Ringbuffer.class, HazelcastInstance::getRingbuffer);
        writes(8, ring -> ring.add(Samples.item(dice)));
        writes(4, ring -> ring.addAsync(Samples.item(dice), policy()));
        writes(4, ring -> ring.addAllAsync(dice.several(0, 5, () -> Samples.item(dice)), policy()));
        // A call may have up to 1,000 items.
        writes(1, ring -> ring.addAllAsync(Collections.nCopies(dice.pick(9, 1000, 1001), 0), policy()));
        does(1, Ringbuffer::destroy);
        reads(2, Ringbuffer::size);
        reads(2, Ringbuffer::headSequence);
        reads(1, Ringbuffer::capacity);
        reads(2, Ringbuffer::remainingCapacity);
        reads(10, ring -> {
            long next = ring.tailSequence() + 1;
            long sequence = near(next);
            // Reading the next sequence would wait for it.
            return ring.readOne(sequence == next ? next - 1 : sequence);
        });
        reads(12, ring -> {
            long next = ring.tailSequence() + 1;
            long start = near(next);
            long available = start > next ? 0 : Math.min(next - Math.max(start, 0), ring.size());
            int least = (int) Math.min(available, dice.between(-1, 2));
            int most = dice.oneIn(8) ? dice.pick(1000, 1001) : dice.orEdge(dice.between(1, 4));
            return ring.readManyAsync(start, least, most, null).thenApply(RingbufferScenario::show);
        });
    }

    static RingbufferScenario roomy(Stage stage) {
        return new RingbufferScenario(stage);
    }

    static RingbufferScenario wrapping(Stage stage) {
        stage.cluster().setRingbufferCapacity(stage.name(), stage.dice().between(1, 7));
        return new RingbufferScenario(stage);
    }

    /** Its items never live to expire, so once it is full only an add that overwrites succeeds. */
    static RingbufferScenario timed(Stage stage) {
        stage.client().getConfig().addRingBufferConfig(new RingbufferConfig(stage.name())
                .setCapacity(stage.dice().pick(1, 4, 7, 20))
                .setTimeToLiveSeconds(stage.dice().pick(0, 3600, 3600, 3600, Integer.MAX_VALUE)));
        return new RingbufferScenario(stage);
    }

    private OverflowPolicy policy() {
        return dice.pick(OverflowPolicy.values());
    }

    /** A sequence that may be overwritten, present or still to come. */
    private long near(long next) {
        return dice.orEdge(Math.max(0, next + dice.between(-8, 2)));
    }

    private static Show.Text show(ReadResultSet<Object> read) {
        var items = IntStream.range(0, read.size()).mapToObj(at -> read.getSequence(at) + ":" + Show.of(read.get(at)));
        return new Show.Text(
                "%s read %d next %d".formatted(items.toList(), read.readCount(), read.getNextSequenceToReadFrom()));
    }
}
