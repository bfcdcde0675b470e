package filbert.net;

import com.hazelcast.client.impl.clientside.HazelcastClientInstanceImpl;
import com.hazelcast.client.impl.protocol.ClientMessage;
import com.hazelcast.client.impl.protocol.codec.ClientAuthenticationCodec;
import com.hazelcast.client.impl.protocol.codec.ClientAuthenticationCustomCodec;
import com.hazelcast.client.impl.protocol.codec.builtin.StringCodec;
import com.hazelcast.client.impl.spi.impl.ClientInvocation;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;

/**
 * The sections that a client has given to {@code addMapConfig} and its kin. A cluster without data directories forgets
 * them when it restarts, and writes would then miss their stores. So a new cluster is given them all again.
 */
public final class Sections {
    private static final int CONFIGURATION_SERVICE = 0x1B;
    private static final int MAP_SERVICE = 0x01;

    private final HazelcastClientInstanceImpl client;
    private final Map<Name, ClientMessage> sent = new ConcurrentHashMap<>();
    private volatile CompletableFuture<Void> restored = CompletableFuture.completedFuture(null);
    private UUID cluster;

    private record Name(int messageType, String structure) {
    }

    public Sections(HazelcastClientInstanceImpl client) {
        this.client = client;
    }

    void watchRequest(ClientMessage request) {
        if (serviceOf(request) == CONFIGURATION_SERVICE) {
            ClientMessage.ForwardFrameIterator frames = request.frameIterator();
            frames.next();
            sent.put(new Name(request.getMessageType(), StringCodec.decode(frames)), request);
        }
    }

    /** It sees the answer to a login before the client does, and so before any request can go to a new cluster. */
    void watchAnswer(ClientMessage answer) {
        int type = answer.getMessageType();
        if (type == ClientAuthenticationCodec.RESPONSE_MESSAGE_TYPE
            || type == ClientAuthenticationCustomCodec.RESPONSE_MESSAGE_TYPE) {
            ClientAuthenticationCodec.ResponseParameters login = ClientAuthenticationCodec.decodeResponse(answer);
            if (login.status == 0) {
                meet(login.clusterId);
            }
        }
    }

    /** Requests to maps must wait until this is done. */
    CompletableFuture<Void> restored() {
        return restored;
    }

    static boolean isForMap(ClientMessage request) {
        return serviceOf(request) == MAP_SERVICE;
    }

    private synchronized void meet(UUID id) {
        if (!id.equals(cluster) && !sent.isEmpty()) {
            List<ClientMessage> all = List.copyOf(sent.values());
            restored = CompletableFuture.runAsync(() -> all.forEach(this::sendAgain), client.getTaskScheduler());
        }
        cluster = id;
    }

    private void sendAgain(ClientMessage section) {
        try {
            new ClientInvocation(client, section.copyWithNewCorrelationId(0), null).invoke().joinInternal();
        } catch (RuntimeException failure) {
            client.getLoggingService().getLogger(Sections.class)
                .warning("Not applied again after the cluster's restart: " + failure);
        }
    }

    private static int serviceOf(ClientMessage message) {
        return message.getMessageType() >>> 16;
    }
}
