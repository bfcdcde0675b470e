package filbert;

import com.hazelcast.client.HazelcastClient;
import com.hazelcast.client.config.ClientConfig;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.core.LifecycleEvent;
import filbert.config.ClientSettings;
import java.util.concurrent.CountDownLatch;

/** A JVM that does nothing but run jobs, for callers that are not Java. Put the user's jars on its class path. */
public final class Worker {
    private Worker() {
    }

    /** Connects as {@code hazelcast-client.yaml} and the {@code filbert.*} properties say, and keeps connected. */
    public static void main(String[] arguments) throws InterruptedException {
        ClientConfig config = ClientSettings.connect(ClientConfig.load(), System::getProperty);
        config.setProperty(FilbertExtension.WORKER, "true");
        HazelcastInstance client = HazelcastClient.newHazelcastClient(config);
        CountDownLatch stopped = new CountDownLatch(1);
        client.getLifecycleService().addLifecycleListener(event -> {
            if (event.getState() == LifecycleEvent.LifecycleState.SHUTDOWN) {
                stopped.countDown();
            }
        });
        Runtime.getRuntime().addShutdownHook(new Thread(client::shutdown));
        System.out.println("ready");
        stopped.await();
    }
}
