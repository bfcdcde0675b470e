package filbert.cp;

import com.hazelcast.client.impl.protocol.ClientMessage;
import com.hazelcast.client.impl.protocol.codec.FencedLockGetLockOwnershipCodec;
import com.hazelcast.client.impl.protocol.codec.FencedLockLockCodec;
import com.hazelcast.client.impl.protocol.codec.FencedLockTryLockCodec;
import com.hazelcast.client.impl.protocol.codec.FencedLockUnlockCodec;
import com.hazelcast.cp.CPGroupId;
import com.hazelcast.cp.internal.session.SessionExpiredException;
import com.hazelcast.cp.lock.FencedLock;
import com.hazelcast.cp.lock.exception.LockAcquireLimitReachedException;
import com.hazelcast.cp.lock.exception.LockOwnershipLostException;
import com.hazelcast.internal.util.ThreadUtil;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Condition;

/** A thread whose session ends while it holds the lock is told so once, by its next call. */
final class CpLock extends CpObject implements FencedLock {
    private static final long FOREVER = Long.MAX_VALUE;

    private final Sessions sessions;
    /** The session under which each thread believes that it holds the lock. */
    private final Map<Long, Long> holders = new ConcurrentHashMap<>();

    /** Sends a request under a session, and answers the fence. */
    private interface Attempt<E extends Exception> {
        long under(long session) throws E;
    }

    CpLock(Location location, Sessions sessions) {
        super(location, "hz:raft:lockService");
        this.sessions = sessions;
    }

    @Override
    public void lock() {
        lockAndGetFence();
    }

    @Override
    public long lockAndGetFence() {
        return granted(acquire(session -> fenceOf(call(request(session, FOREVER)))));
    }

    @Override
    public void lockInterruptibly() throws InterruptedException {
        long thread = ThreadUtil.getThreadId();
        granted(acquire(session -> fenceOf(callInterruptibly(request(session, FOREVER), late -> {
            if (fenceOf(late) != INVALID_FENCE) {
                send(release(session, thread));
            }
        }))));
    }

    @Override
    public boolean tryLock() {
        return tryLockAndGetFence() != INVALID_FENCE;
    }

    @Override
    public boolean tryLock(long time, TimeUnit unit) {
        return tryLockAndGetFence(time, unit) != INVALID_FENCE;
    }

    @Override
    public long tryLockAndGetFence() {
        return tryLockAndGetFence(0, TimeUnit.MILLISECONDS);
    }

    @Override
    public long tryLockAndGetFence(long time, TimeUnit unit) {
        Patience patience = new Patience(time, unit);
        return acquire(session -> fenceOf(call(request(session, patience.millisLeft()))));
    }

    @Override
    public void unlock() {
        long thread = ThreadUtil.getThreadId();
        long session = sessions.current(group);
        checkSession(session);
        if (!holders.containsKey(thread) && session == Sessions.NONE) {
            throw notHeld();
        }
        try {
            boolean isStillHeld = FencedLockUnlockCodec.decodeResponse(call(release(session, thread)));
            if (!isStillHeld) {
                holders.remove(thread);
            }
        } catch (SessionExpiredException expired) {
            sessions.lose(group, session);
            checkSession(Sessions.NONE);
            throw notHeld();
        } catch (IllegalMonitorStateException refusal) {
            checkSession(Sessions.NONE);
            throw refusal;
        }
    }

    @Override
    public long getFence() {
        FencedLockGetLockOwnershipCodec.ResponseParameters ownership = ownership();
        if (!isMine(ownership)) {
            throw notHeld();
        }
        return ownership.fence;
    }

    @Override
    public boolean isLocked() {
        return ownership().fence != INVALID_FENCE;
    }

    @Override
    public boolean isLockedByCurrentThread() {
        return isMine(ownership());
    }

    @Override
    public int getLockCount() {
        return ownership().lockCount;
    }

    @Override
    public CPGroupId getGroupId() {
        return group;
    }

    @Override
    public Condition newCondition() {
        throw new UnsupportedOperationException("a fenced lock has no conditions");
    }

    private <E extends Exception> long acquire(Attempt<E> attempt) throws E {
        while (true) {
            long session = sessions.require(group);
            checkSession(session);
            try {
                long fence = attempt.under(session);
                if (fence != INVALID_FENCE) {
                    holders.put(ThreadUtil.getThreadId(), session);
                }
                return fence;
            } catch (SessionExpiredException expired) {
                sessions.lose(group, session);
            }
        }
    }

    private ClientMessage request(long session, long millis) {
        long thread = ThreadUtil.getThreadId();
        return millis == FOREVER
            ? FencedLockLockCodec.encodeRequest(group, name, session, thread, UUID.randomUUID())
            : FencedLockTryLockCodec.encodeRequest(group, name, session, thread, UUID.randomUUID(), millis);
    }

    private ClientMessage release(long session, long thread) {
        return FencedLockUnlockCodec.encodeRequest(group, name, session, thread, UUID.randomUUID());
    }

    private FencedLockGetLockOwnershipCodec.ResponseParameters ownership() {
        checkSession(sessions.current(group));
        FencedLockGetLockOwnershipCodec.ResponseParameters ownership = FencedLockGetLockOwnershipCodec.decodeResponse(
            call(FencedLockGetLockOwnershipCodec.encodeRequest(group, name)));
        checkSession(isMine(ownership) ? ownership.sessionId : Sessions.NONE);
        return ownership;
    }

    private boolean isMine(FencedLockGetLockOwnershipCodec.ResponseParameters ownership) {
        return ownership.fence != INVALID_FENCE
            && ownership.sessionId == sessions.current(group) && ownership.threadId == ThreadUtil.getThreadId();
    }

    /** Throws if this thread took the lock under any other session. */
    private void checkSession(long session) {
        Long held = holders.get(ThreadUtil.getThreadId());
        if (held != null && held != session) {
            holders.remove(ThreadUtil.getThreadId());
            throw new LockOwnershipLostException("lock `" + getName() + "` was lost, since its session has ended");
        }
    }

    private long granted(long fence) {
        if (fence == INVALID_FENCE) {
            throw new LockAcquireLimitReachedException("lock `" + getName() + "` cannot be entered again");
        }
        return fence;
    }

    private IllegalMonitorStateException notHeld() {
        return new IllegalMonitorStateException("this thread does not hold lock `" + getName() + "`");
    }

    private static long fenceOf(ClientMessage answer) {
        return FencedLockLockCodec.decodeResponse(answer);
    }
}
