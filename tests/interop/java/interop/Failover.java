package interop;

import static interop.Harness.MEMBERS;
import static interop.Harness.addressOf;
import static interop.Harness.ask;
import static interop.Harness.connect;
import static interop.Harness.eventually;
import static interop.Harness.inBackground;
import static interop.Harness.range;
import static interop.Harness.scenario;
import static interop.Harness.spread;
import static org.assertj.core.api.Assertions.assertThat;

import com.hazelcast.cluster.MembershipEvent;
import com.hazelcast.cluster.MembershipListener;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.core.IndeterminateOperationStateException;
import com.hazelcast.map.IMap;
import com.hazelcast.spi.exception.TargetDisconnectedException;
import interop.Harness.Body;
import interop.Harness.Scene;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Future;

/** One story: the first member is killed under load, and later returns. */
final class Failover {
    private final Map<String, List<Runnable>> checks = new LinkedHashMap<>();
    private final Map<String, Echo> echoes = new LinkedHashMap<>();
    private final Inbox membership = new Inbox();
    private HazelcastInstance single;
    private Echo singleEcho;

    private Failover() {}

    static void run() {
        new Failover().tell();
    }

    private void tell() {
        scenario("Failover", "no acknowledged write is lost or repeated", s -> {
            prepare(s.client(), s.other());
            killUnderLoad(s.client().getMap("ledger"));
        });
        scenario("Failover", "a membership listener hears the loss", s -> membership.hears("- " + MEMBERS.get(0)));
        checks.forEach((structure, all) ->
                whileOneIsDown(structure, "state survives a failover", s -> all.forEach(Runnable::run)));
        echoes.forEach((structure, echo) ->
                whileOneIsDown(structure, "listeners survive a failover", s -> echo.hearsEachWrite()));
        scenario("Failover", "a single connection moves with its listeners", s -> {
            eventually(() -> single.getCluster().getMembers().size(), 2);
            singleEcho.hearsAgain();
        });
        scenario("Failover", "a membership listener hears the return", s -> {
            ask("revive");
            membership.hears("+ " + MEMBERS.get(0));
        });
        scenario("Failover", "state and listeners survive the moves back", s -> {
            checks.values().forEach(all -> all.forEach(Runnable::run));
            for (Echo echo : echoes.values()) {
                echo.hearsAgain();
            }
        });
    }

    private static void whileOneIsDown(String structure, String title, Body<Scene> body) {
        scenario(structure, title, s -> {
            assertThat(s.client().getCluster().getMembers()).hasSize(2);
            body.run(s);
        });
    }

    private void prepare(HazelcastInstance client, HazelcastInstance other) {
        Survivors.all().forEach((structure, survivor) -> checks.put(
                structure,
                spread("kept-" + structure).stream().map(name -> survivor.fill(client, other, name)).toList()));
        Echo.STRUCTURES.forEach(structure -> echoes.put(structure, new Echo(client, structure, "heard")));
        single = connect(Harness::singleConnection);
        singleEcho = new Echo(single, "Map", "heard-by-one");
        client.getCluster().addMembershipListener(new MembershipListener() {
            @Override
            public void memberAdded(MembershipEvent event) {
                membership.put("+ " + addressOf(event.getMember()));
            }

            @Override
            public void memberRemoved(MembershipEvent event) {
                membership.put("- " + addressOf(event.getMember()));
            }
        });
    }

    private static void killUnderLoad(IMap<Integer, Integer> ledger) throws Exception {
        Set<Integer> acknowledged = new HashSet<>();
        Set<Integer> unknown = new HashSet<>();
        Runnable write = () -> {
            int key = acknowledged.size() + unknown.size();
            try {
                assertThat(ledger.put(key, key)).as("what %d held before it was written", key).isNull();
                acknowledged.add(key);
            } catch (TargetDisconnectedException | IndeterminateOperationStateException error) {
                unknown.add(key);
            }
        };

        range(0, 100).forEach(turn -> write.run());
        Future<String> killing = inBackground(() -> ask("kill"));
        while (!killing.isDone()) {
            write.run();
        }
        for (int goal = acknowledged.size() + 100; acknowledged.size() < goal; ) {
            write.run();
        }
        assertThat(ledger.keySet()).filteredOn(key -> !unknown.contains(key)).hasSameElementsAs(acknowledged);
    }
}
