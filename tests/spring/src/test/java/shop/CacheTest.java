package shop;

import static org.assertj.core.api.Assertions.assertThat;

import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;

@SpringBootTest(webEnvironment = SpringBootTest.WebEnvironment.RANDOM_PORT)
class CacheTest {
    @Autowired
    private Prices prices;

    private IMap<String, Integer> cache;

    @BeforeEach
    void emptyTheCache(@Autowired HazelcastInstance grid) {
        cache = grid.getMap(Prices.CACHE);
        cache.clear();
    }

    @Test
    void aResultIsKeptInTheGrid() {
        int price = prices.of("tea");

        assertThat(prices.of("tea")).isEqualTo(price);
        assertThat(cache.get("tea")).isEqualTo(price);
    }

    @Test
    void aPutReplacesTheResult() {
        prices.of("tea");
        prices.set("tea", -1);

        assertThat(prices.of("tea")).isEqualTo(-1);
    }

    @Test
    void evictingOneKeyLeavesTheOthers() {
        int tea = prices.of("tea");
        int jam = prices.of("jam");
        prices.forget("tea");

        assertThat(prices.of("tea")).isNotEqualTo(tea);
        assertThat(prices.of("jam")).isEqualTo(jam);
    }

    @Test
    void evictingAllEmptiesTheMap() {
        prices.of("tea");
        prices.of("jam");
        assertThat(cache.size()).isEqualTo(2);
        prices.forgetAll();

        assertThat(cache.size()).isZero();
    }

    @Test
    void synchronizedCallersAgree() {
        Set<Integer> agreed =
                IntStream.range(0, 16).parallel().mapToObj(caller -> prices.agreed("tea")).collect(Collectors.toSet());

        assertThat(agreed).containsExactly(cache.get("tea"));
        assertThat(cache.isLocked("tea")).isFalse();
    }
}
