package filbert.cp;

import com.hazelcast.client.impl.protocol.ClientMessage;
import com.hazelcast.client.impl.protocol.codec.SemaphoreAcquireCodec;
import com.hazelcast.client.impl.protocol.codec.SemaphoreAvailablePermitsCodec;
import com.hazelcast.client.impl.protocol.codec.SemaphoreChangeCodec;
import com.hazelcast.client.impl.protocol.codec.SemaphoreDrainCodec;
import com.hazelcast.client.impl.protocol.codec.SemaphoreInitCodec;
import com.hazelcast.client.impl.protocol.codec.SemaphoreReleaseCodec;
import com.hazelcast.cp.ISemaphore;
import com.hazelcast.cp.internal.session.SessionExpiredException;
import com.hazelcast.internal.util.Preconditions;
import com.hazelcast.internal.util.ThreadUtil;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import java.util.function.LongSupplier;

/** With sessions, a client's permits come back when it dies, and only their holder can release them. */
final class CpSemaphore extends CpObject implements ISemaphore {
    private static final long FOREVER = -1;

    private final Sessions sessions;
    private final boolean hasSessions;

    /** Sends a request for a thread under a session. */
    private interface Attempt<E extends Exception> {
        ClientMessage by(long session, long thread) throws E;
    }

    CpSemaphore(Location location, Sessions sessions, boolean hasSessions) {
        super(location, "hz:raft:semaphoreService");
        this.sessions = sessions;
        this.hasSessions = hasSessions;
    }

    @Override
    public boolean init(int permits) {
        Preconditions.checkNotNegative(permits, "the permits are negative");
        return SemaphoreInitCodec.decodeResponse(call(SemaphoreInitCodec.encodeRequest(group, name, permits)));
    }

    @Override
    public void acquire() throws InterruptedException {
        acquire(1);
    }

    @Override
    public void acquire(int permits) throws InterruptedException {
        await(permits, () -> FOREVER);
    }

    @Override
    public boolean tryAcquire() {
        return tryAcquire(1);
    }

    @Override
    public boolean tryAcquire(int permits) {
        return SemaphoreAcquireCodec.decodeResponse(
            attempt((session, thread) -> call(taking(session, thread, permits, 0))));
    }

    @Override
    public boolean tryAcquire(long timeout, TimeUnit unit) throws InterruptedException {
        return tryAcquire(1, timeout, unit);
    }

    @Override
    public boolean tryAcquire(int permits, long timeout, TimeUnit unit) throws InterruptedException {
        return await(permits, new Patience(timeout, unit)::millisLeft);
    }

    @Override
    public void release() {
        release(1);
    }

    @Override
    public void release(int permits) {
        Preconditions.checkPositive("permits", permits);
        long session = hasSessions ? sessions.current(group) : Sessions.NONE;
        if (hasSessions && session == Sessions.NONE) {
            throw notHeld(null);
        }
        try {
            call(giving(session, thread(), permits));
        } catch (SessionExpiredException expired) {
            sessions.lose(group, session);
            throw notHeld(expired);
        }
    }

    @Override
    public int availablePermits() {
        return SemaphoreAvailablePermitsCodec.decodeResponse(
            call(SemaphoreAvailablePermitsCodec.encodeRequest(group, name)));
    }

    @Override
    public int drainPermits() {
        return SemaphoreDrainCodec.decodeResponse(attempt((session, thread) ->
            call(SemaphoreDrainCodec.encodeRequest(group, name, session, thread, UUID.randomUUID()))));
    }

    @Override
    public void reducePermits(int reduction) {
        change(-Preconditions.checkNotNegative(reduction, "the reduction is negative"));
    }

    @Override
    public void increasePermits(int increase) {
        change(Preconditions.checkNotNegative(increase, "the increase is negative"));
    }

    private void change(int permits) {
        if (permits != 0) {
            attempt((session, thread) ->
                call(SemaphoreChangeCodec.encodeRequest(group, name, session, thread, UUID.randomUUID(), permits)));
        }
    }

    private boolean await(int permits, LongSupplier millis) throws InterruptedException {
        return SemaphoreAcquireCodec.decodeResponse(attempt((session, thread) ->
            callInterruptibly(taking(session, thread, permits, millis.getAsLong()), late -> {
                // Under the thread's own id, the release would cancel whatever that thread now waits for.
                if (SemaphoreAcquireCodec.decodeResponse(late)) {
                    send(giving(session, ~thread, permits));
                }
            })));
    }

    private ClientMessage taking(long session, long thread, int permits, long millis) {
        Preconditions.checkPositive("permits", permits);
        return SemaphoreAcquireCodec.encodeRequest(group, name, session, thread, UUID.randomUUID(), permits, millis);
    }

    private ClientMessage giving(long session, long thread, int permits) {
        return SemaphoreReleaseCodec.encodeRequest(group, name, session, thread, UUID.randomUUID(), permits);
    }

    private <E extends Exception> ClientMessage attempt(Attempt<E> attempt) throws E {
        while (true) {
            long session = hasSessions ? sessions.require(group) : Sessions.NONE;
            try {
                return attempt.by(session, thread());
            } catch (SessionExpiredException expired) {
                sessions.lose(group, session);
            }
        }
    }

    private long thread() {
        return hasSessions ? ThreadUtil.getThreadId() : sessions.uniqueThreadId(group);
    }

    private IllegalStateException notHeld(Throwable cause) {
        return new IllegalStateException("no session of this client holds permits of `" + getName() + "`", cause);
    }
}
