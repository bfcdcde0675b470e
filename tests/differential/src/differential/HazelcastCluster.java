package differential;

import com.hazelcast.config.Config;
import com.hazelcast.config.JoinConfig;
import com.hazelcast.config.NetworkConfig;
import com.hazelcast.config.QueueConfig;
import com.hazelcast.config.RingbufferConfig;
import com.hazelcast.core.Hazelcast;
import com.hazelcast.core.HazelcastInstance;
import differential.scenarios.Subject;
import java.util.UUID;

/**
 * Real Hazelcast on loopback, in this process, with every structure's default settings.
 *
 * <p>Data gets one member with one thread for partitions and one for events. Events then leave in
 * the order of the calls that caused them, which {@link Grid#flushEvents} relies on. Coordination
 * gets the three members that the CP subsystem needs.
 */
record HazelcastCluster(HazelcastInstance member) implements Cluster {
    private static final int FIRST_PORT = 23700;
    private static final int CP_MEMBERS = 3;

    static HazelcastCluster start(Subject.Part part) {
        String name = UUID.randomUUID().toString();
        HazelcastCluster cluster = new HazelcastCluster(Hazelcast.newHazelcastInstance(config(name, part)));
        for (int started = 1; part == Subject.Part.COORDINATION && started < CP_MEMBERS; started++) {
            Config config = config(name, part);
            config.getNetworkConfig().getJoin().getTcpIpConfig().clear().addMember(cluster.address());
            Hazelcast.newHazelcastInstance(config);
        }
        return cluster;
    }

    private static Config config(String name, Subject.Part part) {
        Config config = new Config()
                .setClusterName(name)
                .setProperty("hazelcast.phone.home.enabled", "false")
                .setProperty("hazelcast.socket.bind.any", "false")
                .setProperty("hazelcast.logging.type", "none")
                .setProperty("hazelcast.wait.seconds.before.join", "0")
                .setProperty("hazelcast.operation.thread.count", "1")
                .setProperty("hazelcast.event.thread.count", "1")
                .setProperty("hazelcast.internal.map.expiration.task.period.seconds", "1")
                .setProperty("hazelcast.internal.map.expiration.cleanup.operation.count", "271");
        config.getJetConfig().setEnabled(part == Subject.Part.SQL);
        NetworkConfig network = config.getNetworkConfig().setPort(FIRST_PORT);
        network.getInterfaces().setEnabled(true).addInterface("127.0.0.1");
        JoinConfig join = network.getJoin();
        join.getMulticastConfig().setEnabled(false);
        join.getAutoDetectionConfig().setEnabled(false);
        if (part == Subject.Part.COORDINATION) {
            join.getTcpIpConfig().setEnabled(true).addMember("127.0.0.1:" + FIRST_PORT);
            config.getCPSubsystemConfig().setCPMemberCount(CP_MEMBERS);
        }
        return config;
    }

    @Override
    public String name() {
        return member.getConfig().getClusterName();
    }

    @Override
    public String address() {
        return "127.0.0.1:" + member.getCluster().getLocalMember().getAddress().getPort();
    }

    @Override
    public void setQueueCapacity(String queue, int capacity) {
        member.getConfig().addQueueConfig(new QueueConfig(queue).setMaxSize(capacity));
    }

    @Override
    public void setRingbufferCapacity(String ringbuffer, int capacity) {
        member.getConfig().addRingBufferConfig(new RingbufferConfig(ringbuffer).setCapacity(capacity));
    }
}
