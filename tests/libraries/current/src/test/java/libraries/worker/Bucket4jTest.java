package libraries.worker;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import com.hazelcast.core.HazelcastInstance;
import io.github.bucket4j.Bucket;
import io.github.bucket4j.BucketConfiguration;
import io.github.bucket4j.distributed.AsyncBucketProxy;
import io.github.bucket4j.distributed.ExpirationAfterWriteStrategy;
import io.github.bucket4j.grid.hazelcast.Bucket4jHazelcast;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import libraries.Grid;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

/** Two gateways, each with a client of its own, draw on the same buckets through entry processors. */
class Bucket4jTest {
    private static final String MAP = "buckets";
    private static final int CAPACITY = 100;
    private static final BucketConfiguration DAILY = refilledEvery(Duration.ofDays(1));

    @AutoClose("shutdown")
    private static final HazelcastInstance FIRST = Grid.connect();

    @AutoClose("shutdown")
    private static final HazelcastInstance SECOND = Grid.connect();

    @AutoClose("shutdownNow")
    private final ExecutorService threads = Executors.newFixedThreadPool(8);

    @Test
    void racingCallersGetExactlyTheCapacity() {
        List<Bucket> buckets = Stream.of(FIRST, SECOND)
                .<Bucket>map(grid -> limiter(grid).build().getProxy("ada", () -> DAILY))
                .toList();

        List<CompletableFuture<Boolean>> calls = IntStream.range(0, 3 * CAPACITY)
                .mapToObj(call -> CompletableFuture.supplyAsync(() -> buckets.get(call % 2).tryConsume(1), threads))
                .toList();

        assertThat(calls.stream().filter(CompletableFuture::join).count()).isEqualTo(CAPACITY);
    }

    @Test
    void asynchronousCallsShareTheBucket() {
        AsyncBucketProxy bucket =
                limiter(FIRST).build().asAsync().getProxy("grace", () -> CompletableFuture.completedFuture(DAILY));

        assertThat(bucket.tryConsume(30).join()).isTrue();
        assertThat(bucket.tryConsume(CAPACITY).join()).isFalse();
        assertThat(limiter(SECOND).build().getProxy("grace", () -> DAILY).getAvailableTokens())
                .isEqualTo(CAPACITY - 30);
    }

    @Test
    void aBucketExpiresOnceItIsFullAgain() {
        Bucket bucket = limiter(FIRST)
                .expirationAfterWrite(ExpirationAfterWriteStrategy.basedOnTimeForRefillingBucketUpToMax(Duration.ZERO))
                .build()
                .getProxy("alan", () -> refilledEvery(Duration.ofSeconds(3)));

        assertThat(bucket.tryConsume(CAPACITY)).isTrue();

        assertThat(SECOND.getMap(MAP).containsKey("alan")).isTrue();
        await().until(() -> !SECOND.getMap(MAP).containsKey("alan"));
    }

    private static Bucket4jHazelcast.HazelcastProxyManagerBuilder<String> limiter(HazelcastInstance grid) {
        return Bucket4jHazelcast.entryProcessorBasedBuilder(grid.getMap(MAP));
    }

    private static BucketConfiguration refilledEvery(Duration period) {
        return BucketConfiguration.builder()
                .addLimit(limit -> limit.capacity(CAPACITY).refillIntervally(CAPACITY, period))
                .build();
    }
}
