package filbert;

import com.hazelcast.client.HazelcastClient;
import com.hazelcast.client.config.ClientConfig;
import com.hazelcast.client.impl.clientside.HazelcastClientInstanceImpl;
import com.hazelcast.client.impl.clientside.HazelcastClientProxy;
import com.hazelcast.config.Config;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.logging.ILogger;
import filbert.config.CacheSettings;
import filbert.config.ClientSettings;
import filbert.config.MapSettings;
import filbert.config.Notes;
import filbert.config.OtherSettings;
import java.util.List;
import java.util.function.UnaryOperator;

/** Takes the place of {@code Hazelcast.newHazelcastInstance} in an application that embedded a member. */
public final class Filbert {
    private static final String NOTES = "filbert.without-equivalent";

    private Filbert() {
    }

    /** Uses the configuration that a member would find, such as {@code hazelcast.yaml}. */
    public static HazelcastInstance newHazelcastInstance() {
        return newHazelcastInstance(Config.load());
    }

    /** Connects as the {@code filbert.*} system properties say, and applies the member's configuration. */
    public static HazelcastInstance newHazelcastInstance(Config member) {
        return newHazelcastInstance(member, connection(member, System::getProperty));
    }

    /** Connects with a client configuration of the caller's own, to which it adds what the member's asks for. */
    public static HazelcastInstance newHazelcastInstance(Config member, ClientConfig connection) {
        Notes notes = new Notes();
        ClientSettings.inherit(connection, member);
        HazelcastInstance instance = HazelcastClient.newHazelcastClient(connection);
        try {
            HazelcastClientInstanceImpl client = ((HazelcastClientProxy) instance).client;
            if (!(client.getClientExtension() instanceof FilbertExtension extension)) {
                throw new IllegalStateException("another jar extends the client, so `filbert-java` cannot");
            }
            new MapSettings(instance, extension.stores(), notes).apply(member);
            new OtherSettings(instance, notes).apply(member);
            // JCache's classes may be missing from an application that has no cache.
            if (!member.getCacheConfigs().isEmpty()) {
                new CacheSettings(client, notes).apply(member);
            }
        } catch (RuntimeException failure) {
            instance.shutdown();
            throw failure;
        }
        ILogger logger = instance.getLoggingService().getLogger(Filbert.class);
        notes.all().forEach(note -> logger.warning("Not applied: " + note));
        instance.getUserContext().put(NOTES, notes);
        return instance;
    }

    /**
     * The way to the cluster. The properties are {@code filbert.addresses}, {@code filbert.cluster-name},
     * {@code filbert.user} and {@code filbert.password}. Without the first two, the member's own are used.
     */
    public static ClientConfig connection(Config member, UnaryOperator<String> properties) {
        ClientConfig config = new ClientConfig().setClusterName(member.getClusterName());
        for (String listed : member.getNetworkConfig().getJoin().getTcpIpConfig().getMembers()) {
            config.getNetworkConfig().addAddress(listed.split("[,; ]+"));
        }
        return ClientSettings.connect(config, properties);
    }

    /** One line for each part of the member's configuration that was left out. They are in the log too. */
    public static List<String> withoutEquivalent(HazelcastInstance instance) {
        if (instance.getUserContext().get(NOTES) instanceof Notes notes) {
            return notes.all();
        }
        throw new IllegalArgumentException("the instance was not made by `Filbert.newHazelcastInstance`");
    }
}
