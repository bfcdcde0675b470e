package filbert.tests;

import static filbert.tests.Checks.assertCause;
import static filbert.tests.Checks.assertContains;
import static filbert.tests.Checks.assertWaits;
import static filbert.tests.Checks.eventually;
import static filbert.tests.Checks.inThread;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;

import com.hazelcast.client.config.ClientReliableTopicConfig;
import com.hazelcast.client.impl.proxy.ClientMapProxy;
import com.hazelcast.config.Config;
import com.hazelcast.config.EventJournalConfig;
import com.hazelcast.config.JoinConfig;
import com.hazelcast.config.MapConfig;
import com.hazelcast.config.RingbufferConfig;
import com.hazelcast.core.Hazelcast;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.internal.journal.EventJournalInitialSubscriberState;
import com.hazelcast.map.EventJournalMapEvent;
import com.hazelcast.ringbuffer.OverflowPolicy;
import com.hazelcast.ringbuffer.ReadResultSet;
import com.hazelcast.ringbuffer.Ringbuffer;
import com.hazelcast.topic.ITopic;
import com.hazelcast.topic.TopicOverloadException;
import com.hazelcast.topic.TopicOverloadPolicy;
import com.hazelcast.transaction.TransactionContext;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;

/** Event journals, ringbuffers, transactions and members, none of which needs a worker. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class StockClientTest {
    @AutoClose
    private final Cluster cluster = Cluster.safe(3);
    private final HazelcastInstance client = cluster.caller(config -> {
        for (TopicOverloadPolicy policy : TopicOverloadPolicy.values()) {
            config.addReliableTopicConfig(new ClientReliableTopicConfig(policy.name()).setTopicOverloadPolicy(policy));
        }
    });
    private final int partition = client.getPartitionService().getPartition("a").getPartitionId();

    private ClientMapProxy<String, Integer> journaled(String name, int capacity) {
        client.getConfig().addMapConfig(
            new MapConfig(name).setEventJournalConfig(new EventJournalConfig().setEnabled(true).setCapacity(capacity)));
        return (ClientMapProxy<String, Integer>) client.<String, Integer>getMap(name);
    }

    private CompletableFuture<List<String>> read(ClientMapProxy<String, Integer> map, long from) {
        return map.<EventJournalMapEvent<String, Integer>>readFromEventJournal(from, 1, 100, partition, null, null)
            .thenApply(events -> listOf(events).stream()
                .map(it -> it.getType() + " " + it.getKey() + " " + it.getOldValue() + " " + it.getNewValue())
                .toList());
    }

    private static <T> List<T> listOf(ReadResultSet<T> results) {
        List<T> all = new ArrayList<>();
        results.forEach(all::add);
        return all;
    }

    private Ringbuffer<Integer> ringOfTwo(String name, int ttlSeconds) {
        client.getConfig()
            .addRingBufferConfig(new RingbufferConfig(name).setCapacity(2).setTimeToLiveSeconds(ttlSeconds));
        return client.getRingbuffer(name);
    }

    /** As in Hazelcast, the topic's ringbuffer follows the section with the topic's name. */
    private ITopic<Integer> fullTopic(TopicOverloadPolicy policy) {
        ringOfTwo(policy.name(), 3600);
        ITopic<Integer> topic = client.getReliableTopic(policy.name());
        topic.publish(1);
        topic.publish(2);
        return topic;
    }

    private long lastSequenceOf(ITopic<?> topic) {
        return client.getRingbuffer("_hz_rb_" + topic.getName()).tailSequence();
    }

    @Test
    void aJournalHasEachChangeInOrder() {
        ClientMapProxy<String, Integer> map = journaled("journal", 27_100);
        EventJournalInitialSubscriberState empty = map.subscribeToEventJournal(partition).join();
        assertEquals(List.of(0L, -1L), List.of(empty.getOldestSequence(), empty.getNewestSequence()));
        map.set("a", 1);
        map.set("a", 2);
        map.remove("a");
        map.set("a", 3);
        map.evict("a");
        assertEquals(List.of("ADDED a null 1", "UPDATED a 1 2", "REMOVED a 2 null", "ADDED a null 3",
            "EVICTED a 3 null"), read(map, 0).join());
    }

    @Test
    void aReaderOfAJournalWaitsForTheNextChange() {
        ClientMapProxy<String, Integer> map = journaled("awaited", 27_100);
        CompletableFuture<List<String>> next = read(map, 0);
        assertWaits(next);
        map.set("a", 1);
        assertEquals(List.of("ADDED a null 1"), next.join());
    }

    @Test
    void aJournalKeepsEachPartitionsShareOfItsCapacity() {
        ClientMapProxy<String, Integer> map = journaled("short", 2 * 271);
        for (int value = 0; value < 5; value++) {
            map.set("a", value);
        }
        assertEquals(3, map.subscribeToEventJournal(partition).join().getOldestSequence());
        assertEquals(List.of("UPDATED a 2 3", "UPDATED a 3 4"), read(map, 0).join());
    }

    @Test
    void aMapWithoutAJournalSaysSo() {
        ClientMapProxy<?, ?> map = (ClientMapProxy<?, ?>) client.getMap("no-journal");
        assertCause(UnsupportedOperationException.class, () -> map.subscribeToEventJournal(0).join());
    }

    @Test
    void aRingbufferWithATtlOverwritesOnlyIfAsked() throws Exception {
        Ringbuffer<Integer> ring = ringOfTwo("kept", 3600);
        ring.add(1);
        assertEquals(1, ring.remainingCapacity());
        ring.add(2);
        assertEquals(-1, ring.addAsync(3, OverflowPolicy.FAIL).toCompletableFuture().get());
        assertEquals(2, ring.addAsync(4, OverflowPolicy.OVERWRITE).toCompletableFuture().get());
        assertEquals(List.of(2, 4), listOf(ring.readManyAsync(1, 2, 2, null).toCompletableFuture().get()));
    }

    @Test
    void expiredItemsMakeRoomInARingbuffer() throws Exception {
        Ringbuffer<Integer> ring = ringOfTwo("brief", 1);
        ring.add(1);
        ring.add(2);
        eventually("the expiry", () -> ring.size() == 0);
        assertEquals(2, ring.headSequence());
        assertEquals(2, ring.addAsync(3, OverflowPolicy.FAIL).toCompletableFuture().get());
    }

    @Test
    void aFullTopicRefusesOrDiscardsByItsPolicy() {
        ITopic<Integer> refusing = fullTopic(TopicOverloadPolicy.ERROR);
        assertThrows(TopicOverloadException.class, () -> refusing.publish(3));
        ITopic<Integer> keepsOld = fullTopic(TopicOverloadPolicy.DISCARD_NEWEST);
        keepsOld.publish(3);
        assertEquals(1, lastSequenceOf(keepsOld));
        ITopic<Integer> keepsNew = fullTopic(TopicOverloadPolicy.DISCARD_OLDEST);
        keepsNew.publish(3);
        assertEquals(2, lastSequenceOf(keepsNew));
    }

    @Test
    void aFullTopicBlocksUntilItsMessagesExpire() throws Exception {
        ringOfTwo("BLOCK", 4);
        ITopic<Integer> topic = client.getReliableTopic("BLOCK");
        Future<Long> head = inThread(() -> {
            List.of(1, 2, 3).forEach(topic::publish);
            return client.getRingbuffer("_hz_rb_BLOCK").headSequence();
        });
        assertWaits(head);
        assertNotEquals(0, head.get());
        assertEquals(2, lastSequenceOf(topic));
    }

    @Test
    void anEmptyTransactionCommitsAndAnotherRollsBack() {
        assertEquals("up", client.executeTransaction(context -> "up"));
        TransactionContext transaction = client.newTransactionContext();
        transaction.beginTransaction();
        transaction.getMap("untouched").put("a", 1);
        transaction.rollbackTransaction();
        assertNull(client.getMap("untouched").get("a"));
    }

    @Test
    void aHazelcastMemberThatTriesToJoinIsToldOfInTheStatusAndTheLog() {
        assertFalse(cluster.command("status").contains("Hazelcast member"));
        Config config = new Config().setProperty("hazelcast.phone.home.enabled", "false")
            .setProperty("hazelcast.socket.bind.any", "false")
            .setProperty("hazelcast.wait.seconds.before.join", "0");
        config.getNetworkConfig().setPort(0).getInterfaces().setEnabled(true).addInterface("127.0.0.1");
        JoinConfig join = config.getNetworkConfig().getJoin();
        join.getMulticastConfig().setEnabled(false);
        join.getAutoDetectionConfig().setEnabled(false);
        join.getTcpIpConfig().setEnabled(true).setConnectionTimeoutSeconds(1).addMember(cluster.addresses().get(0));
        HazelcastInstance member = Hazelcast.newHazelcastInstance(config);
        try {
            eventually("a warning", () -> cluster.command("status").contains("Hazelcast member"));
            assertContains(cluster.command("status"), "filbert-java");
            assertContains(cluster.members().get(0).log(), "Hazelcast member");
        } finally {
            member.getLifecycleService().terminate();
        }
    }
}
