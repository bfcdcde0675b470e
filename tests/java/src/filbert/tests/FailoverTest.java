package filbert.tests;

import static filbert.tests.Checks.eventually;
import static filbert.tests.Checks.numbered;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.hazelcast.config.MapConfig;
import com.hazelcast.config.MapStoreConfig;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.cp.lock.FencedLock;
import com.hazelcast.map.IMap;
import java.util.Map;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

@Tag("faults")
class FailoverTest {
    @AutoClose
    private final Cluster cluster = Cluster.safe(3);
    private final HazelcastInstance client = cluster.client();

    private IMap<Integer, String> writeBehind(String name, int delaySeconds) {
        client.getConfig().addMapConfig(new MapConfig(name).setMapStoreConfig(new MapStoreConfig().setEnabled(true)
            .setClassName(Database.ByName.class.getName()).setWriteDelaySeconds(delaySeconds)));
        return client.getMap(name);
    }

    private void killOldestMember() {
        cluster.kill(cluster.members().get(0));
        eventually("the failover", () -> client.getCluster().getMembers().size() == cluster.members().size());
    }

    @Test
    void delayedWritesOutliveAMember() {
        Database timed = Database.table("soon");
        Database flushed = Database.table("late");
        flushed.rows.putAll(numbered(300, key -> "old"));
        IMap<Integer, String> soon = writeBehind("soon", 1);
        IMap<Integer, String> late = writeBehind("late", 3600);
        timed.isDown = true;
        Map<Integer, String> written = numbered(200, key -> "row " + key);
        soon.putAll(written);
        written.forEach(late::set);
        for (int key = 200; key < 300; key++) {
            late.delete(key);
        }

        killOldestMember();
        assertEquals(Map.of(), timed.rows);
        assertEquals(numbered(300, key -> "old"), flushed.rows);

        timed.isDown = false;
        eventually("the delayed writes", () -> timed.rows.equals(written));
        late.flush();
        assertEquals(written, flushed.rows);
    }

    @Test
    void locksKeepTheirHolderAndFence() {
        Map<Integer, FencedLock> locks = numbered(12, i -> client.getCPSubsystem().getLock("lock@group" + i));
        Map<Integer, Long> fences = numbered(12, i -> locks.get(i).lockAndGetFence());
        killOldestMember();
        HazelcastInstance other = cluster.client();
        locks.forEach((i, lock) -> {
            FencedLock rival = other.getCPSubsystem().getLock("lock@group" + i);
            assertFalse(rival.tryLock());
            assertEquals(fences.get(i), lock.getFence());
            lock.unlock();
            assertTrue(rival.tryLockAndGetFence() > fences.get(i));
        });
    }
}
