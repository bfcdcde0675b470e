package libraries;

import java.util.concurrent.atomic.AtomicInteger;
import org.springframework.cache.annotation.CacheConfig;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.cache.annotation.CachePut;
import org.springframework.cache.annotation.Cacheable;

/** Every price that is worked out is higher than the last, so a repeated one came from a cache. */
@CacheConfig(Prices.CACHE)
public class Prices {
    public static final String CACHE = "prices";

    private static final AtomicInteger LAST = new AtomicInteger();

    @Cacheable
    public int of(String item) {
        return LAST.incrementAndGet();
    }

    @CachePut(key = "#item")
    public int set(String item, int price) {
        return price;
    }

    @CacheEvict
    public void forget(String item) {}

    @CacheEvict(allEntries = true)
    public void forgetAll() {}
}
