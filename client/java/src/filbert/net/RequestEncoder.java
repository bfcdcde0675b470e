package filbert.net;

import com.hazelcast.client.impl.protocol.ClientMessage;
import com.hazelcast.client.impl.protocol.util.ClientMessageEncoder;
import filbert.worker.Stores;
import java.util.ArrayDeque;
import java.util.Queue;
import java.util.function.Supplier;

/** Notes the configuration that goes out on a connection, and holds requests to maps while a new cluster lacks it. */
final class RequestEncoder extends ClientMessageEncoder {
    private final Sections sections;
    private final Stores stores;
    /** These would otherwise be in the connection's own queue, and have the same bound: the client's calls. */
    private final Queue<ClientMessage> held = new ArrayDeque<>();

    RequestEncoder(Sections sections, Stores stores) {
        this.sections = sections;
        this.stores = stores;
    }

    @Override
    public void src(Supplier<ClientMessage> requests) {
        super.src(() -> next(requests));
    }

    private ClientMessage next(Supplier<ClientMessage> requests) {
        if (!held.isEmpty() && sections.restored().isDone()) {
            return held.remove();
        }
        for (ClientMessage request = requests.get(); request != null; request = requests.get()) {
            if (!Sections.isForMap(request) || held.isEmpty() && sections.restored().isDone()) {
                sections.watchRequest(request);
                stores.watch(request);
                return request;
            }
            if (held.isEmpty()) {
                sections.restored().thenRun(channel.outboundPipeline()::wakeup);
            }
            held.add(request);
        }
        return null;
    }
}
