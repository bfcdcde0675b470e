package filbert.config;

import com.hazelcast.config.Config;
import com.hazelcast.config.ExecutorConfig;
import com.hazelcast.config.FlakeIdGeneratorConfig;
import com.hazelcast.config.QueueConfig;
import com.hazelcast.config.QueueStoreConfig;
import com.hazelcast.config.RingbufferConfig;
import com.hazelcast.config.cp.SemaphoreConfig;
import com.hazelcast.core.HazelcastInstance;
import java.util.List;
import java.util.Map;
import java.util.function.BiConsumer;

/** Applies the sections of a member's configuration that are neither a map's nor a cache's. */
public record OtherSettings(HazelcastInstance instance, Notes notes) {
    public void apply(Config member) {
        Config cluster = instance.getConfig();
        ClassLoader loader = member.getClassLoader();
        each("queue", member.getQueueConfigs(), (subject, queue) -> {
            QueueStoreConfig store = queue.getQueueStoreConfig();
            notes.lacks(store != null && store.isEnabled(), subject, "a store");
            notes.lacks(queue.getPriorityComparatorClassName() != null, subject, "a priority");
            notes.lacks(queue.getEmptyQueueTtl() >= 0, subject, "empty-queue-ttl");
            QueueConfig kept = new QueueConfig(queue.getName()).setMaxSize(queue.getMaxSize())
                .setBackupCount(queue.getBackupCount()).setAsyncBackupCount(queue.getAsyncBackupCount());
            if (!Notes.isUntouchedDefault(kept, new QueueConfig(queue.getName()))) {
                cluster.addQueueConfig(kept);
            }
            queue.getItemListenerConfigs().forEach(config ->
                notes.listen(subject, queue.getName(), config, loader, it ->
                    instance.getQueue(queue.getName()).addItemListener(cast(it), config.isIncludeValue())));
        });
        each("ringbuffer", member.getRingbufferConfigs(), (subject, ring) -> {
            if (!Notes.isUntouchedDefault(ring, new RingbufferConfig(ring.getName()))) {
                cluster.addRingBufferConfig(ring);
            }
        });
        each("list", member.getListConfigs(), (subject, list) -> cluster.addListConfig(list));
        each("set", member.getSetConfigs(), (subject, set) -> cluster.addSetConfig(set));
        each("multimap", member.getMultiMapConfigs(), (subject, multimap) -> cluster.addMultiMapConfig(multimap));
        each("topic", member.getTopicConfigs(), (subject, topic) -> topic.getMessageListenerConfigs().forEach(config ->
            notes.listen(subject, topic.getName(), config, loader, it ->
                instance.getTopic(topic.getName()).addMessageListener(cast(it)))));
        each("reliable topic", member.getReliableTopicConfigs(), (subject, topic) ->
            topic.getMessageListenerConfigs().forEach(config ->
                notes.listen(subject, topic.getName(), config, loader, it ->
                    instance.getReliableTopic(topic.getName()).addMessageListener(cast(it)))));
        each("replicated map", member.getReplicatedMapConfigs(), (subject, map) ->
            notes.lacks(!map.getListenerConfigs().isEmpty(), subject, "listeners"));
        each("semaphore", member.getCPSubsystemConfig().getSemaphoreConfigs(), (subject, it) -> semaphore(it));
        each("lock", member.getCPSubsystemConfig().getLockConfigs(), (subject, lock) ->
            notes.lacks(lock.getLockAcquireLimit() > 0, subject, "a limit on re-entry"));
        each("executor", member.getExecutorConfigs(), (subject, executor) -> notes.lacks(
            executor.getPoolSize() != ExecutorConfig.DEFAULT_POOL_SIZE, subject, "pool-size; all share the workers"));
        each("id generator", member.getFlakeIdGeneratorConfigs(), (subject, ids) -> notes.lacks(
            !layoutOf(ids).equals(layoutOf(new FlakeIdGeneratorConfig(ids.getName()))), subject, "the ids' layout"));
        noteTheRest(member);
    }

    private void semaphore(SemaphoreConfig config) {
        if (config.isJDKCompatible()) {
            String name = config.getName().contains("@") ? config.getName() : config.getName() + "@default";
            LiveSettings.set(instance, "structure." + name + ".semaphore.sessions", "false");
        }
        if (config.getInitialPermits() > 0) {
            instance.getCPSubsystem().getSemaphore(config.getName()).init(config.getInitialPermits());
        }
    }

    private static List<Number> layoutOf(FlakeIdGeneratorConfig ids) {
        return List.of(ids.getEpochStart(), ids.getNodeIdOffset(), ids.getBitsSequence(), ids.getBitsNodeId());
    }

    private void noteTheRest(Config member) {
        BiConsumer<Map<String, ?>, String> named = (sections, kind) -> sections.keySet().forEach(name ->
            notes.lacks(!name.equals("default"), kind + " `" + name + "`", "Filbert has none"));
        named.accept(member.getDurableExecutorConfigs(), "durable executor");
        named.accept(member.getScheduledExecutorConfigs(), "scheduled executor");
        named.accept(member.getWanReplicationConfigs(), "WAN replication");
        named.accept(member.getDataConnectionConfigs(), "data connection");
        named.accept(member.getVectorCollectionConfigs(), "vector collection");
        notes.lacks(member.getJetConfig().isEnabled(), "Jet", "Filbert has no jobs");
        notes.lacks(member.getUserCodeDeploymentConfig().isEnabled() || member.getNamespacesConfig().isEnabled(),
            "user code deployment", "a worker loads no class from the network");
        notes.lacks(member.getSecurityConfig().isEnabled(), "security", "the cluster has its own users and roles");
        notes.lacks(member.getPersistenceConfig().isEnabled(), "persistence", "use catalogs or backups");
        notes.lacks(!member.getSplitBrainProtectionConfigs().isEmpty(), "split-brain protection",
            "every structure already needs a majority");
    }

    private <T> void each(String kind, Map<String, T> sections, BiConsumer<String, T> apply) {
        sections.forEach((name, section) -> {
            String subject = kind + " `" + name + "`";
            notes.attempt(subject, () -> apply.accept(subject, section));
        });
    }

    @SuppressWarnings("unchecked")
    private static <T> T cast(Object listener) {
        return (T) listener;
    }
}
