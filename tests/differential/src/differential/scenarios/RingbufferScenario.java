package differential.scenarios;

import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.ringbuffer.OverflowPolicy;
import com.hazelcast.ringbuffer.ReadResultSet;
import com.hazelcast.ringbuffer.Ringbuffer;
import differential.Scenario;
import differential.Show;
import differential.Stage;
import java.util.stream.IntStream;

final class RingbufferScenario extends Scenario<Ringbuffer<Object>> {
    private RingbufferScenario(Stage stage) {
        super(stage, Ringbuffer.class, HazelcastInstance::getRingbuffer);
        writes(8, ring -> ring.add(Samples.item(dice)));
        writes(4, ring -> ring.addAsync(Samples.item(dice), policy()));
        writes(4, ring -> ring.addAllAsync(dice.several(1, 5, () -> Samples.item(dice)), policy()));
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
            long available = Math.max(0, Math.min(next - start, ring.size()));
            int least = (int) Math.min(available, dice.below(3));
            return ring.readManyAsync(start, least, dice.between(2, 4), null).thenApply(RingbufferScenario::show);
        });
    }

    static RingbufferScenario roomy(Stage stage) {
        return new RingbufferScenario(stage);
    }

    static RingbufferScenario wrapping(Stage stage) {
        stage.cluster().setRingbufferCapacity(stage.name(), stage.dice().between(1, 7));
        return new RingbufferScenario(stage);
    }

    private OverflowPolicy policy() {
        return dice.pick(OverflowPolicy.values());
    }

    /** A sequence that may be overwritten, present or still to come. */
    private long near(long next) {
        return Math.max(0, next + dice.between(-8, 2));
    }

    private static Show.Text show(ReadResultSet<Object> read) {
        var items = IntStream.range(0, read.size()).mapToObj(at -> read.getSequence(at) + ":" + Show.of(read.get(at)));
        return new Show.Text(
                "%s read %d next %d".formatted(items.toList(), read.readCount(), read.getNextSequenceToReadFrom()));
    }
}
