package filbert.cp;

import com.hazelcast.client.impl.ClientDelegatingFuture;
import com.hazelcast.client.impl.clientside.HazelcastClientInstanceImpl;
import com.hazelcast.client.impl.protocol.ClientMessage;
import com.hazelcast.client.impl.protocol.codec.CPGroupDestroyCPObjectCodec;
import com.hazelcast.client.impl.spi.impl.ClientInvocation;
import com.hazelcast.client.impl.spi.impl.ClientInvocationFuture;
import com.hazelcast.core.DistributedObject;
import com.hazelcast.core.IFunction;
import com.hazelcast.cp.internal.RaftGroupId;
import com.hazelcast.internal.serialization.Data;
import com.hazelcast.spi.impl.InternalCompletableFuture;
import java.util.Objects;
import java.util.concurrent.CountDownLatch;
import java.util.function.Consumer;
import java.util.function.Function;

/** What the proxies of all CP structures share. */
abstract class CpObject implements DistributedObject {
    final RaftGroupId group;
    final String name;
    private final Location location;
    private final String service;

    /** @param proxyName the name with its group, unless that is the default one */
    record Location(HazelcastClientInstanceImpl client, RaftGroupId group, String name, String proxyName) {
    }

    CpObject(Location location, String service) {
        this.group = location.group();
        this.name = location.name();
        this.location = location;
        this.service = service;
    }

    @Override
    public String getName() {
        return location.proxyName();
    }

    @Override
    public String getServiceName() {
        return service;
    }

    @Override
    public String getPartitionKey() {
        throw new UnsupportedOperationException("a CP structure has no partition key");
    }

    @Override
    public void destroy() {
        call(CPGroupDestroyCPObjectCodec.encodeRequest(group, service, name));
    }

    final ClientInvocationFuture send(ClientMessage request) {
        return new ClientInvocation(location.client(), request, name).invoke();
    }

    /** Waits for the answer even if the thread is interrupted. */
    final ClientMessage call(ClientMessage request) {
        return send(request).joinInternal();
    }

    /** An answer that is serialized comes out as its object. */
    final <T> InternalCompletableFuture<T> start(ClientMessage request, Function<ClientMessage, Object> decoder) {
        return new ClientDelegatingFuture<>(send(request), location.client().getSerializationService(), decoder::apply);
    }

    /** @param undo gives back whatever the request gets after the caller has stopped waiting for it */
    final ClientMessage callInterruptibly(ClientMessage request, Consumer<ClientMessage> undo)
        throws InterruptedException {
        if (Thread.interrupted()) {
            throw new InterruptedException();
        }
        ClientInvocationFuture answer = send(request);
        CountDownLatch answered = new CountDownLatch(1);
        answer.whenCompleteAsync((message, failure) -> answered.countDown(), Runnable::run);
        try {
            answered.await();
        } catch (InterruptedException interruption) {
            answer.thenAccept(undo);
            throw interruption;
        }
        return answer.joinInternal();
    }

    final Data data(Object value) {
        return location.client().getSerializationService().toData(value);
    }

    final Data required(Object value, String what) {
        return data(Objects.requireNonNull(value, what + " is null"));
    }

    final Data function(IFunction<?, ?> function) {
        if (function == null) {
            throw new IllegalArgumentException("the function is null");
        }
        return data(function);
    }
}
