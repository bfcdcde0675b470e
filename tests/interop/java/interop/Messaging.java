package interop;

import static interop.Harness.range;
import static interop.Harness.scenario;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.ringbuffer.OverflowPolicy;
import com.hazelcast.ringbuffer.ReadResultSet;
import com.hazelcast.ringbuffer.Ringbuffer;
import com.hazelcast.ringbuffer.StaleSequenceException;
import com.hazelcast.topic.ITopic;
import interop.Harness.Scene;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.Future;
import java.util.function.BiFunction;

/** Topic, Ringbuffer and the reliable topic. */
final class Messaging {
    private Messaging() {}

    static void run() {
        scenario("Topic", "messages come in order", s -> inOrder(s, HazelcastInstance::getTopic));
        scenario("ReliableTopic", "messages come in order", s -> inOrder(s, HazelcastInstance::getReliableTopic));
        ringbuffers();
    }

    private static void inOrder(Scene s, BiFunction<HazelcastInstance, String, ITopic<Integer>> get) throws Exception {
        ITopic<Integer> heard = get.apply(s.client(), s.name());
        ITopic<Integer> news = get.apply(s.other(), s.name());
        UUID registration = heard.addMessageListener(message -> s.inbox().put(message.getMessageObject()));
        range(0, 50).forEach(news::publish);
        news.publishAll(range(50, 100));
        assertThat(s.inbox().take(100)).map(Integer::valueOf).isEqualTo(range(0, 100));
        assertThat(heard.removeMessageListener(registration)).isTrue();
    }

    private static void ringbuffers() {
        scenario("Ringbuffer", "sequences", s -> {
            Ringbuffer<Integer> ring = s.client().getRingbuffer(s.name());
            assertThat(ring.tailSequence()).isEqualTo(-1);
            assertThat(ring.add(0)).isZero();
            assertThat(addAll(ring, range(1, 4))).isEqualTo(3);
            assertThat(ring.size()).isEqualTo(4);
            assertThat(ring.readOne(1)).isEqualTo(1);
            ReadResultSet<Integer> batch = ring.readManyAsync(1, 1, 2, null).toCompletableFuture().get();
            assertThat(batch).containsExactly(1, 2);
            assertThat(batch.getNextSequenceToReadFrom()).isEqualTo(3);
        });
        scenario("Ringbuffer", "a read waits for its items", s -> {
            Ringbuffer<String> ring = s.client().getRingbuffer(s.name());
            Future<ReadResultSet<String>> reading = ring.readManyAsync(0, 2, 10, null).toCompletableFuture();
            ring.add("a");
            assertThat(reading).isNotDone();
            ring.add("b");
            assertThat(reading.get()).containsExactly("a", "b");
        });
        scenario("Ringbuffer", "the oldest items are overwritten", s -> {
            Ringbuffer<Integer> ring = s.client().getRingbuffer(s.name());
            assertThat(ring.capacity()).isEqualTo(10_000);
            for (int start = 0; start < 11_000; start += 1000) {
                addAll(ring, range(start, start + 1000));
            }
            assertThat(ring.headSequence()).isEqualTo(1000);
            assertThat(ring.readOne(1000)).isEqualTo(1000);
            assertThatThrownBy(() -> ring.readOne(999)).isInstanceOf(StaleSequenceException.class);
        });
    }

    private static long addAll(Ringbuffer<Integer> ring, List<Integer> items) throws Exception {
        return ring.addAllAsync(items, OverflowPolicy.OVERWRITE).toCompletableFuture().get();
    }
}
