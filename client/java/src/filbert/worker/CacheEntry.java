package filbert.worker;

import com.hazelcast.internal.serialization.Data;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import javax.cache.processor.MutableEntry;

/** The entry that a JCache processor works on. Only the net effect of its calls reaches the writer and the cache. */
final class CacheEntry implements MutableEntry<Object, Object> {
    private final CacheCode cache;
    private final Object key;
    private final boolean existed;
    private Object value;
    private Effect effect = Effect.NONE;

    private enum Effect { NONE, READ, LOADED, SET, REMOVED }

    CacheEntry(CacheCode cache, Object key, Object value) {
        this.cache = cache;
        this.key = key;
        this.existed = value != null;
        this.value = value;
    }

    @Override
    public Object getKey() {
        return key;
    }

    @Override
    public Object getValue() {
        if (effect == Effect.NONE && existed) {
            effect = Effect.READ;
        } else if (effect == Effect.NONE && cache.readsThrough()) {
            value = cache.load(List.of(key)).get(0);
            effect = value == null ? Effect.NONE : Effect.LOADED;
        }
        return value;
    }

    @Override
    public boolean exists() {
        return value != null;
    }

    @Override
    public void setValue(Object given) {
        value = Objects.requireNonNull(given, "the value is null");
        effect = Effect.SET;
    }

    /** To remove what this call has itself made leaves nothing to tell the writer. */
    @Override
    public void remove() {
        effect = !existed && value != null ? Effect.NONE : Effect.REMOVED;
        value = null;
    }

    @Override
    public <T> T unwrap(Class<T> type) {
        if (!type.isInstance(this)) {
            throw new IllegalArgumentException("the entry is no " + type.getName());
        }
        return type.cast(this);
    }

    /** Tells the writer, and answers what the member is to do. */
    Outcome.Edit finish(Classes classes) {
        Data data = effect == Effect.SET || effect == Effect.LOADED ? classes.data(value) : null;
        if (effect == Effect.SET || effect == Effect.REMOVED) {
            cache.store(List.of(key), Collections.singletonList(value));
        }
        return switch (effect) {
            case NONE -> Outcome.Edit.NONE;
            case REMOVED -> Outcome.Edit.REMOVE;
            case READ -> {
                Long ttl = cache.expiry(null, CacheCode.Occasion.ACCESS);
                yield ttl == null ? Outcome.Edit.NONE : new Outcome.Edit(Outcome.Edit.Kind.RETIME, null, ttl);
            }
            case LOADED, SET -> put(data);
        };
    }

    private Outcome.Edit put(Data data) {
        Long ttl = cache.expiry(null, existed ? CacheCode.Occasion.UPDATE : CacheCode.Occasion.CREATION);
        if (ttl == null) {
            return new Outcome.Edit(existed ? Outcome.Edit.Kind.PUT_KEEPING_EXPIRY : Outcome.Edit.Kind.PUT, data, -1);
        }
        return ttl == 0 && !existed ? Outcome.Edit.NONE : new Outcome.Edit(Outcome.Edit.Kind.PUT, data, ttl);
    }
}
