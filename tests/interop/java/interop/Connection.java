package interop;

import static com.hazelcast.core.EntryEventType.ADDED;
import static com.hazelcast.core.EntryEventType.UPDATED;
import static interop.Harness.MEMBERS;
import static interop.Harness.connect;
import static interop.Harness.eventually;
import static interop.Harness.inBackground;
import static interop.Harness.range;
import static interop.Harness.scenario;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.hazelcast.collection.IQueue;
import com.hazelcast.core.DistributedObjectEvent;
import com.hazelcast.core.DistributedObjectListener;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import interop.Harness.Scene;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.stream.Collectors;

/** Routing, the list of objects, and calls that block. */
final class Connection {
    private static final List<Integer> KEYS = range(0, 300);

    private Connection() {}

    static void run() {
        String seesAll = "it sees every member and hears each event once";
        scenario("Connection", seesAll + " (routing)", s -> seesAll(s, s.client()));
        scenario("Connection", seesAll + " (single)", s -> seesAll(s, connect(Harness::singleConnection)));
        scenario("Connection", "objects are listed announced and destroyed", Connection::objects);
        scenario("Connection", "a blocked call holds up no other", s -> {
            HazelcastInstance client = connect(Harness::singleConnection);
            IQueue<String> jobs = client.getQueue(s.name());
            Future<String> taking = inBackground(jobs::take);
            assertThat(jobs.poll(100, MILLISECONDS)).isNull();
            KEYS.forEach(key -> client.getMap(s.name()).set(key, 0));
            assertThat(taking).isNotDone();
            jobs.put("job");
            assertThat(taking.get()).isEqualTo("job");
        });
        scenario("Connection", "a take whose client has gone takes nothing", s -> {
            HazelcastInstance leaver = connect();
            IQueue<String> abandoned = leaver.getQueue(s.name());
            Future<String> taking = inBackground(abandoned::take);
            assertThat(abandoned.poll(200, MILLISECONDS)).isNull();
            leaver.shutdown();
            assertThatThrownBy(taking::get).isInstanceOf(ExecutionException.class);
            IQueue<String> jobs = s.client().getQueue(s.name());
            // Nothing tells a client that a member has seen another go, so this allows it a second.
            assertThat(jobs.poll(1, SECONDS)).isNull();
            jobs.put("job");
            assertThat(jobs.poll()).isEqualTo("job");
        });
    }

    private static void seesAll(Scene s, HazelcastInstance client) throws InterruptedException {
        assertThat(client.getCluster().getMembers())
                .map(Harness::addressOf)
                .containsExactlyInAnyOrderElementsOf(MEMBERS);
        IMap<Integer, String> numbers = client.getMap(s.name());
        numbers.addEntryListener(s.inbox().onEntries(ADDED, UPDATED), false);
        for (String kind : List.of("ADDED", "UPDATED")) {
            numbers.putAll(KEYS.stream().collect(Collectors.toMap(key -> key, key -> kind)));
            List<String> expected = KEYS.stream().map(key -> kind + " " + key + " null>null").toList();
            assertThat(s.inbox().take(KEYS.size())).containsExactlyInAnyOrderElementsOf(expected);
        }
    }

    private static void objects(Scene s) throws Exception {
        HazelcastInstance watcher = connect();
        Callable<Boolean> isListed =
                () -> watcher.getDistributedObjects().stream().anyMatch(found -> found.getName().equals(s.name()));
        watcher.addDistributedObjectListener(new DistributedObjectListener() {
            @Override
            public void distributedObjectCreated(DistributedObjectEvent event) {
                if (event.getObjectName().equals(s.name())) {
                    s.inbox().put(event.getEventType() + " " + event.getServiceName());
                }
            }

            @Override
            public void distributedObjectDestroyed(DistributedObjectEvent event) {
                distributedObjectCreated(event);
            }
        });
        IQueue<String> jobs = s.other().getQueue(s.name());
        jobs.put("job");
        s.inbox().hears("CREATED hz:impl:queueService");
        eventually(isListed, true);
        jobs.destroy();
        s.inbox().hears("DESTROYED hz:impl:queueService");
        eventually(isListed, false);
        assertThat(s.other().getQueue(s.name()).isEmpty()).isTrue();
    }
}
