package filbert.config;

import com.hazelcast.client.config.ClientConfig;
import com.hazelcast.client.config.ClientFlakeIdGeneratorConfig;
import com.hazelcast.client.config.ClientReliableTopicConfig;
import com.hazelcast.config.Config;
import com.hazelcast.config.NearCacheConfig;
import com.hazelcast.config.SSLConfig;
import filbert.net.Tls;
import java.util.List;
import java.util.Optional;
import java.util.function.UnaryOperator;

/** The parts of a member's configuration that belong to this JVM, and so become the client's. */
public final class ClientSettings {
    private ClientSettings() {
    }

    /** Lets the {@code filbert.*} properties overrule where and as whom a client connects. */
    public static ClientConfig connect(ClientConfig client, UnaryOperator<String> properties) {
        String addresses = properties.apply("filbert.addresses");
        if (addresses != null) {
            client.getNetworkConfig().setAddresses(List.of(addresses.strip().split("[,; ]+")));
        }
        Optional.ofNullable(properties.apply("filbert.cluster-name")).ifPresent(client::setClusterName);
        String user = properties.apply("filbert.user");
        if (user != null) {
            client.getSecurityConfig().setUsernamePasswordIdentityConfig(user, properties.apply("filbert.password"));
        }
        SSLConfig tls = new SSLConfig().setEnabled(true);
        Tls.PROPERTIES.forEach(name ->
            Optional.ofNullable(properties.apply("filbert.tls." + name)).ifPresent(it -> tls.setProperty(name, it)));
        if (!tls.getProperties().isEmpty() || Boolean.parseBoolean(properties.apply("filbert.tls.enabled"))) {
            client.getNetworkConfig().setSSLConfig(tls);
        }
        return client;
    }

    public static void inherit(ClientConfig client, Config member) {
        client.setSerializationConfig(member.getSerializationConfig());
        Optional.ofNullable(member.getInstanceName()).ifPresent(client::setInstanceName);
        Optional.ofNullable(member.getClassLoader()).ifPresent(client::setClassLoader);
        Optional.ofNullable(member.getManagedContext()).ifPresent(client::setManagedContext);
        client.getUserContext().putAll(member.getUserContext());
        member.getProperties().forEach(client.getProperties()::putIfAbsent);
        member.getListenerConfigs().forEach(client::addListenerConfig);
        member.getMapConfigs().forEach((name, map) -> {
            if (map.isNearCacheEnabled()) {
                client.addNearCacheConfig(new NearCacheConfig(map.getNearCacheConfig()).setName(name));
            }
        });
        member.getFlakeIdGeneratorConfigs().forEach((name, ids) -> client.addFlakeIdGeneratorConfig(
            new ClientFlakeIdGeneratorConfig(name)
                .setPrefetchCount(ids.getPrefetchCount())
                .setPrefetchValidityMillis(ids.getPrefetchValidityMillis())));
        member.getReliableTopicConfigs().forEach((name, topic) -> client.addReliableTopicConfig(
            new ClientReliableTopicConfig(name)
                .setReadBatchSize(topic.getReadBatchSize())
                .setTopicOverloadPolicy(topic.getTopicOverloadPolicy())));
    }
}
