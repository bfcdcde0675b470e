package shop;

import java.util.concurrent.atomic.AtomicInteger;
import org.springframework.cache.annotation.CacheConfig;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.cache.annotation.CachePut;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.stereotype.Service;

/** Every price that is worked out is higher than the last, so a repeated one came from the cache. */
@Service
@CacheConfig(Prices.CACHE)
public class Prices {
    static final String CACHE = "prices";

    private final AtomicInteger lastPrice = new AtomicInteger();

    @Cacheable
    public int of(String item) {
        return lastPrice.incrementAndGet();
    }

    /** Holds the key's lock while it works. */
    @Cacheable(sync = true)
    public int agreed(String item) {
        return lastPrice.incrementAndGet();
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
