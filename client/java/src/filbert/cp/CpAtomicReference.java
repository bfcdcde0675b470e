package filbert.cp;

import com.hazelcast.client.impl.protocol.codec.AtomicRefApplyCodec;
import com.hazelcast.client.impl.protocol.codec.AtomicRefCompareAndSetCodec;
import com.hazelcast.client.impl.protocol.codec.AtomicRefContainsCodec;
import com.hazelcast.client.impl.protocol.codec.AtomicRefGetCodec;
import com.hazelcast.client.impl.protocol.codec.AtomicRefSetCodec;
import com.hazelcast.core.IFunction;
import com.hazelcast.cp.IAtomicReference;
import com.hazelcast.spi.impl.InternalCompletableFuture;

final class CpAtomicReference<E> extends CpObject implements IAtomicReference<E> {
    private static final int NO_VALUE = 0;
    private static final int OLD_VALUE = 1;
    private static final int NEW_VALUE = 2;

    CpAtomicReference(Location location) {
        super(location, "hz:raft:atomicRefService");
    }

    @Override
    public E get() {
        return getAsync().joinInternal();
    }

    @Override
    public InternalCompletableFuture<E> getAsync() {
        return start(AtomicRefGetCodec.encodeRequest(group, name), AtomicRefGetCodec::decodeResponse);
    }

    @Override
    public void set(E value) {
        setAsync(value).joinInternal();
    }

    @Override
    public InternalCompletableFuture<Void> setAsync(E value) {
        return start(AtomicRefSetCodec.encodeRequest(group, name, data(value), false),
            AtomicRefSetCodec::decodeResponse);
    }

    @Override
    public E getAndSet(E value) {
        return getAndSetAsync(value).joinInternal();
    }

    @Override
    public InternalCompletableFuture<E> getAndSetAsync(E value) {
        return start(AtomicRefSetCodec.encodeRequest(group, name, data(value), true),
            AtomicRefSetCodec::decodeResponse);
    }

    @Override
    public boolean compareAndSet(E expected, E value) {
        return compareAndSetAsync(expected, value).joinInternal();
    }

    @Override
    public InternalCompletableFuture<Boolean> compareAndSetAsync(E expected, E value) {
        return start(AtomicRefCompareAndSetCodec.encodeRequest(group, name, data(expected), data(value)),
            AtomicRefCompareAndSetCodec::decodeResponse);
    }

    @Override
    public boolean contains(E value) {
        return containsAsync(value).joinInternal();
    }

    @Override
    public InternalCompletableFuture<Boolean> containsAsync(E value) {
        return start(AtomicRefContainsCodec.encodeRequest(group, name, data(value)),
            AtomicRefContainsCodec::decodeResponse);
    }

    @Override
    public boolean isNull() {
        return isNullAsync().joinInternal();
    }

    @Override
    public InternalCompletableFuture<Boolean> isNullAsync() {
        return containsAsync(null);
    }

    @Override
    public void clear() {
        clearAsync().joinInternal();
    }

    @Override
    public InternalCompletableFuture<Void> clearAsync() {
        return setAsync(null);
    }

    @Override
    public void alter(IFunction<E, E> function) {
        alterAsync(function).joinInternal();
    }

    @Override
    public InternalCompletableFuture<Void> alterAsync(IFunction<E, E> function) {
        return run(function, NO_VALUE, true);
    }

    @Override
    public E alterAndGet(IFunction<E, E> function) {
        return alterAndGetAsync(function).joinInternal();
    }

    @Override
    public InternalCompletableFuture<E> alterAndGetAsync(IFunction<E, E> function) {
        return run(function, NEW_VALUE, true);
    }

    @Override
    public E getAndAlter(IFunction<E, E> function) {
        return getAndAlterAsync(function).joinInternal();
    }

    @Override
    public InternalCompletableFuture<E> getAndAlterAsync(IFunction<E, E> function) {
        return run(function, OLD_VALUE, true);
    }

    @Override
    public <R> R apply(IFunction<E, R> function) {
        return applyAsync(function).joinInternal();
    }

    @Override
    public <R> InternalCompletableFuture<R> applyAsync(IFunction<E, R> function) {
        return run(function, NEW_VALUE, false);
    }

    private <T> InternalCompletableFuture<T> run(IFunction<E, ?> function, int answer, boolean alters) {
        return start(AtomicRefApplyCodec.encodeRequest(group, name, function(function), answer, alters),
            AtomicRefApplyCodec::decodeResponse);
    }
}
