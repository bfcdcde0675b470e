package filbert.cp;

import com.hazelcast.client.impl.clientside.HazelcastClientInstanceImpl;
import com.hazelcast.client.impl.protocol.ClientMessage;
import com.hazelcast.client.impl.protocol.codec.CPSessionCloseSessionCodec;
import com.hazelcast.client.impl.protocol.codec.CPSessionCreateSessionCodec;
import com.hazelcast.client.impl.protocol.codec.CPSessionGenerateThreadIdCodec;
import com.hazelcast.client.impl.protocol.codec.CPSessionHeartbeatSessionCodec;
import com.hazelcast.client.impl.spi.impl.ClientInvocation;
import com.hazelcast.client.impl.spi.impl.ClientInvocationFuture;
import com.hazelcast.cp.internal.RaftGroupId;
import com.hazelcast.cp.internal.session.SessionExpiredException;
import com.hazelcast.internal.util.ExceptionUtil;
import com.hazelcast.internal.util.FutureUtil;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;

/** A client's session with each CP group. What a session holds is freed when its heartbeats stop. */
public final class Sessions {
    static final long NONE = -1;
    private static final long CLOSE_SECONDS = 5;

    private final HazelcastClientInstanceImpl client;
    private final Map<RaftGroupId, Session> open = new ConcurrentHashMap<>();
    private final ThreadLocal<Map<RaftGroupId, Long>> threadIds = ThreadLocal.withInitial(HashMap::new);

    private record Session(long id, Future<?> heartbeats) {
    }

    public Sessions(HazelcastClientInstanceImpl client) {
        this.client = client;
    }

    /** The group's session, or {@link #NONE}. */
    long current(RaftGroupId group) {
        Session session = open.get(group);
        return session == null ? NONE : session.id();
    }

    /** The group's session, which is opened if there is none. */
    long require(RaftGroupId group) {
        long id = current(group);
        return id == NONE ? open(group) : id;
    }

    /** Forgets a session that the cluster has ended. */
    void lose(RaftGroupId group, long id) {
        Session session = open.get(group);
        if (session != null && session.id() == id && open.remove(group, session)) {
            session.heartbeats().cancel(false);
        }
    }

    /** An id that no thread of any other client has, for requests that have no session to tell them apart. */
    long uniqueThreadId(RaftGroupId group) {
        return threadIds.get().computeIfAbsent(group, absent -> CPSessionGenerateThreadIdCodec.decodeResponse(
            send(CPSessionGenerateThreadIdCodec.encodeRequest(group)).joinInternal()));
    }

    /** Frees all that the client holds at once. If the cluster cannot be told, the sessions run out by themselves. */
    public void close() {
        List<Future<?>> closing = new ArrayList<>();
        open.forEach((group, session) -> {
            lose(group, session.id());
            closing.add(send(CPSessionCloseSessionCodec.encodeRequest(group, session.id())));
        });
        FutureUtil.waitWithDeadline(closing, CLOSE_SECONDS, TimeUnit.SECONDS, FutureUtil.IGNORE_ALL_EXCEPTIONS);
    }

    private synchronized long open(RaftGroupId group) {
        long existing = current(group);
        if (existing != NONE) {
            return existing;
        }
        CPSessionCreateSessionCodec.ResponseParameters opened = CPSessionCreateSessionCodec.decodeResponse(
            send(CPSessionCreateSessionCodec.encodeRequest(group, client.getName())).joinInternal());
        long period = opened.heartbeatMillis;
        open.put(group, new Session(opened.sessionId, client.getTaskScheduler()
            .scheduleWithRepetition(() -> beat(group, opened.sessionId), period, period, TimeUnit.MILLISECONDS)));
        return opened.sessionId;
    }

    private void beat(RaftGroupId group, long id) {
        send(CPSessionHeartbeatSessionCodec.encodeRequest(group, id)).whenComplete((answer, failure) -> {
            if (failure != null && ExceptionUtil.peel(failure) instanceof SessionExpiredException) {
                lose(group, id);
            }
        });
    }

    private ClientInvocationFuture send(ClientMessage request) {
        return new ClientInvocation(client, request, "sessions").invoke();
    }
}
