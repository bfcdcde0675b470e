package jcache;

import com.hazelcast.config.Config;
import com.hazelcast.config.NetworkConfig;
import com.hazelcast.core.Hazelcast;
import java.util.UUID;
import java.util.logging.LogManager;

/** One real Hazelcast member on loopback, as the control. Prints {@code ready ADDRESS CLUSTER}. */
public final class Member {
    private static final int FIRST_PORT = 23800;

    private Member() {}

    public static void main(String[] args) {
        LogManager.getLogManager().reset();
        Config config = new Config()
                .setClusterName(UUID.randomUUID().toString())
                .setProperty("hazelcast.phone.home.enabled", "false")
                .setProperty("hazelcast.socket.bind.any", "false");
        NetworkConfig network = config.getNetworkConfig().setPort(FIRST_PORT);
        network.getInterfaces().setEnabled(true).addInterface("127.0.0.1");
        network.getJoin().getMulticastConfig().setEnabled(false);
        network.getJoin().getAutoDetectionConfig().setEnabled(false);
        int port = Hazelcast.newHazelcastInstance(config).getCluster().getLocalMember().getAddress().getPort();
        System.out.println("ready 127.0.0.1:" + port + " " + config.getClusterName());
    }
}
