import com.hazelcast.client.HazelcastClient;
import com.hazelcast.client.config.ClientConfig;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;

/**
 * Times a failover from the official client: {@code Probe ADDRESS,...}. For each line of input it
 * writes to enough keys to reach every partition, repeats those that fail, and says when all are done.
 */
public final class Probe {
    private static final int KEYS = 3000;

    private Probe() {}

    public static void main(String[] args) throws IOException {
        ClientConfig config = new ClientConfig().setProperty("hazelcast.logging.type", "none");
        config.getNetworkConfig().addAddress(args[0].split(",")).getAutoDetectionConfig().setEnabled(false);
        HazelcastInstance client = HazelcastClient.newHazelcastClient(config);
        IMap<Integer, Integer> map = client.getMap("probes");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        while (input.readLine() != null) {
            CompletableFuture<?>[] writes =
                    IntStream.range(0, KEYS).mapToObj(key -> write(map, key)).toArray(CompletableFuture[]::new);
            CompletableFuture.allOf(writes).join();
            System.out.println("done");
        }
        client.shutdown();
    }

    private static CompletableFuture<Void> write(IMap<Integer, Integer> map, int key) {
        return map.setAsync(key, key).toCompletableFuture().exceptionallyComposeAsync(error -> write(map, key));
    }
}
