package interop;

import static com.hazelcast.query.Predicates.greaterThan;
import static interop.Harness.HAS_CP;
import static interop.Harness.range;
import static interop.Person.PEOPLE;
import static org.assertj.core.api.Assertions.assertThat;

import com.hazelcast.cardinality.CardinalityEstimator;
import com.hazelcast.collection.ICollection;
import com.hazelcast.collection.ISet;
import com.hazelcast.config.IndexType;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.cp.IAtomicLong;
import com.hazelcast.cp.IAtomicReference;
import com.hazelcast.cp.ICountDownLatch;
import com.hazelcast.cp.ISemaphore;
import com.hazelcast.cp.lock.FencedLock;
import com.hazelcast.crdt.pncounter.PNCounter;
import com.hazelcast.flakeidgen.FlakeIdGenerator;
import com.hazelcast.map.IMap;
import com.hazelcast.multimap.MultiMap;
import com.hazelcast.ringbuffer.Ringbuffer;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** State to leave in each structure before a fault. */
final class Survivors {
    /** Fills the structure of a name, and returns a check that may be run again and again. */
    interface Fill {
        Runnable fill(HazelcastInstance client, HazelcastInstance other, String name);
    }

    private Survivors() {}

    /** By structure, for those that this client has. */
    static Map<String, Fill> all() {
        Map<String, Fill> all = new LinkedHashMap<>();
        addMaps(all);
        addCollections(all);
        addCounters(all);
        if (HAS_CP) {
            addCp(all);
        }
        return all;
    }

    private static void addMaps(Map<String, Fill> all) {
        all.put("Map", (client, other, name) -> {
            IMap<String, Integer> stock = client.getMap(name);
            stock.set(name, 1);
            stock.lock(name);
            return () -> {
                assertThat(stock.get(name)).isEqualTo(1);
                assertThat(other.getMap(name).tryLock(name)).isFalse();
                assertThat(stock.tryLock(name)).isTrue();
            };
        });
        all.put("Index", (client, other, name) -> {
            IMap<String, Person> people = client.getMap(name);
            people.addIndex(IndexType.SORTED, "age");
            PEOPLE.forEach(person -> people.set(name + person.name(), person));
            return () -> assertThat(people.values(greaterThan("age", 70)))
                    .containsExactlyInAnyOrderElementsOf(PEOPLE.subList(2, 4));
        });
        all.put("MultiMap", (client, other, name) -> {
            MultiMap<String, Integer> tags = client.getMultiMap(name);
            range(1, 3).forEach(tag -> tags.put(name, tag));
            return () -> assertThat(tags.get(name)).containsExactlyInAnyOrder(1, 2);
        });
        all.put("ReplicatedMap", (client, other, name) -> entry(client.getReplicatedMap(name), name));
        all.put("Catalog", (client, other, name) -> entry(client.getMap("catalog:survivors"), name));
    }

    private static Runnable entry(Map<String, String> map, String key) {
        map.put(key, "soil");
        return () -> assertThat(map.get(key)).isEqualTo("soil");
    }

    private static void addCollections(Map<String, Fill> all) {
        all.put("Set", (client, other, name) -> {
            ISet<String> seen = client.getSet(name);
            seen.addAll(List.of("a", name));
            return () -> assertThat(seen.toArray()).containsExactlyInAnyOrder("a", name);
        });
        all.put("Queue", (client, other, name) -> sequence(client.getQueue(name)));
        all.put("List", (client, other, name) -> sequence(client.getList(name)));
        all.put("Ringbuffer", (client, other, name) -> {
            Ringbuffer<Integer> ring = client.getRingbuffer(name);
            range(1, 3).forEach(ring::add);
            return () -> assertThat(ring.readManyAsync(0, 0, 10, null).toCompletableFuture().join())
                    .containsExactly(1, 2);
        });
    }

    private static Runnable sequence(ICollection<Integer> items) {
        items.addAll(range(1, 4));
        items.remove(1);
        return () -> assertThat(items.toArray()).containsExactly(2, 3);
    }

    private static void addCounters(Map<String, Fill> all) {
        all.put("FlakeIdGenerator", (client, other, name) -> {
            FlakeIdGenerator generator = client.getFlakeIdGenerator(name);
            List<Long> issued = new ArrayList<>(List.of(generator.newId()));
            return () -> {
                // More than the client fetches at a time.
                Stream.generate(generator::newId).limit(150).forEach(issued::add);
                assertThat(issued).doesNotHaveDuplicates();
            };
        });
        all.put("CardinalityEstimator", (client, other, name) -> {
            CardinalityEstimator visitors = client.getCardinalityEstimator(name);
            for (int visitor = 0; visitor < 10; visitor++) {
                visitors.add(visitor);
            }
            return () -> assertThat(visitors.estimate()).isEqualTo(10);
        });
        all.put("PNCounter", (client, other, name) -> {
            PNCounter likes = client.getPNCounter(name);
            likes.addAndGet(7);
            return () -> assertThat(likes.get()).isEqualTo(7);
        });
    }

    private static void addCp(Map<String, Fill> all) {
        all.put("FencedLock", (client, other, name) -> {
            FencedLock lock = client.getCPSubsystem().getLock(name);
            long fence = lock.lockAndGetFence();
            return () -> {
                assertThat(other.getCPSubsystem().getLock(name).tryLock()).isFalse();
                assertThat(lock.getFence()).isEqualTo(fence);
            };
        });
        all.put("AtomicLong", (client, other, name) -> {
            IAtomicLong count = client.getCPSubsystem().getAtomicLong(name);
            count.set(7);
            return () -> assertThat(count.get()).isEqualTo(7);
        });
        all.put("AtomicReference", (client, other, name) -> {
            IAtomicReference<String> leader = client.getCPSubsystem().getAtomicReference(name);
            leader.set("ada");
            return () -> assertThat(leader.get()).isEqualTo("ada");
        });
        all.put("Semaphore", (client, other, name) -> {
            ISemaphore seats = client.getCPSubsystem().getSemaphore(name);
            seats.init(3);
            seats.tryAcquire();
            return () -> assertThat(seats.availablePermits()).isEqualTo(2);
        });
        all.put("CountDownLatch", (client, other, name) -> {
            ICountDownLatch latch = client.getCPSubsystem().getCountDownLatch(name);
            latch.trySetCount(3);
            latch.countDown();
            return () -> assertThat(latch.getCount()).isEqualTo(2);
        });
    }
}
