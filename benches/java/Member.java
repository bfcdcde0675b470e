import com.hazelcast.config.Config;
import com.hazelcast.config.JoinConfig;
import com.hazelcast.config.NetworkConfig;
import com.hazelcast.core.Hazelcast;
import com.hazelcast.core.HazelcastInstance;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.List;

/**
 * A Hazelcast member on loopback: {@code Member PORT [ADDRESS,...]}. Maps have their default, one
 * synchronous backup. It answers each line of input with whether the cluster is safe, and leaves
 * gracefully when the input ends.
 */
public final class Member {
    private Member() {}

    public static void main(String[] args) throws IOException {
        Config config = new Config()
                .setProperty("hazelcast.phone.home.enabled", "false")
                .setProperty("hazelcast.socket.bind.any", "false")
                .setProperty("hazelcast.logging.type", "none");
        config.getJetConfig().setEnabled(System.getProperty("java.class.path").contains("hazelcast-sql"));
        NetworkConfig network = config.getNetworkConfig();
        network.setPort(Integer.parseInt(args[0])).setPortAutoIncrement(false);
        network.getInterfaces().setEnabled(true).addInterface("127.0.0.1");
        JoinConfig join = network.getJoin();
        join.getMulticastConfig().setEnabled(false);
        join.getAutoDetectionConfig().setEnabled(false);
        if (args.length > 1) {
            join.getTcpIpConfig().setEnabled(true).setMembers(List.of(args[1].split(",")));
        }
        HazelcastInstance member = Hazelcast.newHazelcastInstance(config);
        System.out.println("ready");

        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        while (input.readLine() != null) {
            // Asking for an owner makes a new cluster assign its partitions.
            member.getPartitionService().getPartition("").getOwner();
            boolean safe = member.getPartitionService().isClusterSafe();
            long owned = member.getPartitionService().getPartitions().stream()
                    .filter(partition -> member.getCluster().getLocalMember().equals(partition.getOwner()))
                    .count();
            // A cluster also looks safe just before it begins to move partitions to a new member.
            int members = member.getCluster().getMembers().size();
            boolean balanced = Math.abs(owned - 271.0 / members) < 5;
            System.out.println("safe " + (safe && balanced ? members : 0));
        }
        member.shutdown();
    }
}
