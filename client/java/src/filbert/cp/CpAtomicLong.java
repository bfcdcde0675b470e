package filbert.cp;

import com.hazelcast.client.impl.protocol.ClientMessage;
import com.hazelcast.client.impl.protocol.codec.AtomicLongAddAndGetCodec;
import com.hazelcast.client.impl.protocol.codec.AtomicLongAlterCodec;
import com.hazelcast.client.impl.protocol.codec.AtomicLongApplyCodec;
import com.hazelcast.client.impl.protocol.codec.AtomicLongCompareAndSetCodec;
import com.hazelcast.client.impl.protocol.codec.AtomicLongGetAndAddCodec;
import com.hazelcast.client.impl.protocol.codec.AtomicLongGetAndSetCodec;
import com.hazelcast.client.impl.protocol.codec.AtomicLongGetCodec;
import com.hazelcast.core.IFunction;
import com.hazelcast.cp.IAtomicLong;
import com.hazelcast.spi.impl.InternalCompletableFuture;

final class CpAtomicLong extends CpObject implements IAtomicLong {
    private static final int OLD_VALUE = 0;
    private static final int NEW_VALUE = 1;

    CpAtomicLong(Location location) {
        super(location, "hz:raft:atomicLongService");
    }

    @Override
    public long get() {
        return getAsync().joinInternal();
    }

    @Override
    public InternalCompletableFuture<Long> getAsync() {
        return start(AtomicLongGetCodec.encodeRequest(group, name), AtomicLongGetCodec::decodeResponse);
    }

    @Override
    public long addAndGet(long delta) {
        return addAndGetAsync(delta).joinInternal();
    }

    @Override
    public InternalCompletableFuture<Long> addAndGetAsync(long delta) {
        return start(AtomicLongAddAndGetCodec.encodeRequest(group, name, delta),
            AtomicLongAddAndGetCodec::decodeResponse);
    }

    @Override
    public long getAndAdd(long delta) {
        return getAndAddAsync(delta).joinInternal();
    }

    @Override
    public InternalCompletableFuture<Long> getAndAddAsync(long delta) {
        return start(AtomicLongGetAndAddCodec.encodeRequest(group, name, delta),
            AtomicLongGetAndAddCodec::decodeResponse);
    }

    @Override
    public long incrementAndGet() {
        return incrementAndGetAsync().joinInternal();
    }

    @Override
    public InternalCompletableFuture<Long> incrementAndGetAsync() {
        return addAndGetAsync(1);
    }

    @Override
    public long decrementAndGet() {
        return decrementAndGetAsync().joinInternal();
    }

    @Override
    public InternalCompletableFuture<Long> decrementAndGetAsync() {
        return addAndGetAsync(-1);
    }

    @Override
    public long getAndIncrement() {
        return getAndIncrementAsync().joinInternal();
    }

    @Override
    public InternalCompletableFuture<Long> getAndIncrementAsync() {
        return getAndAddAsync(1);
    }

    @Override
    public long getAndDecrement() {
        return getAndDecrementAsync().joinInternal();
    }

    @Override
    public InternalCompletableFuture<Long> getAndDecrementAsync() {
        return getAndAddAsync(-1);
    }

    @Override
    public long getAndSet(long value) {
        return getAndSetAsync(value).joinInternal();
    }

    @Override
    public InternalCompletableFuture<Long> getAndSetAsync(long value) {
        return start(AtomicLongGetAndSetCodec.encodeRequest(group, name, value),
            AtomicLongGetAndSetCodec::decodeResponse);
    }

    @Override
    public void set(long value) {
        setAsync(value).joinInternal();
    }

    @Override
    public InternalCompletableFuture<Void> setAsync(long value) {
        return start(AtomicLongGetAndSetCodec.encodeRequest(group, name, value), answer -> null);
    }

    @Override
    public boolean compareAndSet(long expected, long value) {
        return compareAndSetAsync(expected, value).joinInternal();
    }

    @Override
    public InternalCompletableFuture<Boolean> compareAndSetAsync(long expected, long value) {
        return start(AtomicLongCompareAndSetCodec.encodeRequest(group, name, expected, value),
            AtomicLongCompareAndSetCodec::decodeResponse);
    }

    @Override
    public void alter(IFunction<Long, Long> function) {
        alterAsync(function).joinInternal();
    }

    @Override
    public InternalCompletableFuture<Void> alterAsync(IFunction<Long, Long> function) {
        return start(alteration(function, NEW_VALUE), answer -> null);
    }

    @Override
    public long alterAndGet(IFunction<Long, Long> function) {
        return alterAndGetAsync(function).joinInternal();
    }

    @Override
    public InternalCompletableFuture<Long> alterAndGetAsync(IFunction<Long, Long> function) {
        return start(alteration(function, NEW_VALUE), AtomicLongAlterCodec::decodeResponse);
    }

    @Override
    public long getAndAlter(IFunction<Long, Long> function) {
        return getAndAlterAsync(function).joinInternal();
    }

    @Override
    public InternalCompletableFuture<Long> getAndAlterAsync(IFunction<Long, Long> function) {
        return start(alteration(function, OLD_VALUE), AtomicLongAlterCodec::decodeResponse);
    }

    @Override
    public <R> R apply(IFunction<Long, R> function) {
        return applyAsync(function).joinInternal();
    }

    @Override
    public <R> InternalCompletableFuture<R> applyAsync(IFunction<Long, R> function) {
        return start(AtomicLongApplyCodec.encodeRequest(group, name, function(function)),
            AtomicLongApplyCodec::decodeResponse);
    }

    private ClientMessage alteration(IFunction<Long, Long> function, int answer) {
        return AtomicLongAlterCodec.encodeRequest(group, name, function(function), answer);
    }
}
