package differential;

import com.hazelcast.client.HazelcastClient;
import com.hazelcast.client.config.ClientConfig;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.topic.ITopic;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;

/** One side of the comparison: a cluster, a routing and a single-connection client, and two threads on each. */
final class Grid {
    private static final String MARKERS = "markers";

    private final Cluster cluster;
    private final List<HazelcastInstance> clients = new ArrayList<>();
    private final List<Caller> callers = new ArrayList<>();
    private final Semaphore markersHeard = new Semaphore(0);
    private ITopic<String> markers;

    Grid(Cluster cluster) {
        this.cluster = cluster;
        connectAnew();
    }

    /** Replaces the clients and their threads. */
    void connectAnew() {
        callers.forEach(Caller::stop);
        callers.clear();
        clients.forEach(HazelcastInstance::shutdown);
        clients.clear();
        markers = null;

        clients.addAll(List.of(connect(true), connect(false)));
        for (String thread : List.of("1", "2")) {
            callers.add(new Caller("routing/" + thread, clients.get(0)));
            callers.add(new Caller("single/" + thread, clients.get(1)));
        }
    }

    Cluster cluster() {
        return cluster;
    }

    HazelcastInstance client() {
        return clients.get(0);
    }

    boolean isHazelcast() {
        return cluster instanceof HazelcastCluster;
    }

    Caller caller(long seed) {
        return callers.get(Math.floorMod(seed, callers.size()));
    }

    /**
     * Publishes a marker and waits until both clients have it. On Hazelcast, all earlier events have
     * then arrived. Filbert's come from three members, so there it only gives stray ones their chance.
     */
    void flushEvents() throws InterruptedException {
        if (markers == null) {
            clients.forEach(client -> client.getTopic(MARKERS).addMessageListener(marker -> markersHeard.release()));
            markers = clients.get(0).getTopic(MARKERS);
        }
        markers.publish("");
        if (!markersHeard.tryAcquire(clients.size(), Patience.FULL.toSeconds(), TimeUnit.SECONDS)) {
            throw new IllegalStateException("a topic's message never arrived from " + cluster);
        }
    }

    // The replacement for setSmartRouting is missing from client 5.4, which this also runs on.
    @SuppressWarnings({"deprecation", "removal"})
    private HazelcastInstance connect(boolean routing) {
        ClientConfig config = new ClientConfig()
                .setClusterName(cluster.name())
                .setProperty("hazelcast.logging.type", "none")
                .setProperty("hazelcast.client.event.thread.count", "1");
        config.getNetworkConfig().addAddress(cluster.address()).setSmartRouting(routing);
        config.getNetworkConfig().getAutoDetectionConfig().setEnabled(false);
        config.getConnectionStrategyConfig()
                .getConnectionRetryConfig()
                .setClusterConnectTimeoutMillis(Patience.FULL.toMillis());
        return HazelcastClient.newHazelcastClient(config);
    }
}
