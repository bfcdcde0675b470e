package interop;

import static interop.Harness.HAS_CP;
import static interop.Harness.ask;
import static interop.Harness.connect;
import static interop.Harness.eventually;
import static interop.Harness.scenario;
import static interop.Person.PEOPLE;
import static org.assertj.core.api.Assertions.assertThat;

import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import interop.Harness.Scene;
import java.util.List;

/** All three members are killed and started again, under clients that keep running. */
final class Restarts {
    private Restarts() {}

    static void run() {
        String title = "data is gone and clients carry on";
        scenario("Restart", title + " (same directories)", s -> carryOn(s, "restart", "soil"));
        scenario("Restart", title + " (new directories)", s -> carryOn(s, "replace", null));
    }

    private static void carryOn(Scene s, String fault, String record) throws Exception {
        HazelcastInstance client = connect();
        HazelcastInstance single = connect(Harness::singleConnection);
        IMap<String, Person> people = client.getMap(s.name());
        IMap<String, String> datasets = client.getMap("catalog:" + fault);
        people.set("ada", PEOPLE.get(0));
        datasets.put("doi:1", "soil");
        if (HAS_CP) {
            client.getCPSubsystem().getLock(s.name()).lock();
        }
        List<Echo> echoes = List.of(new Echo(client, "Map", fault), new Echo(single, "Topic", fault));
        for (HazelcastInstance one : List.of(client, single)) {
            one.getLifecycleService().addLifecycleListener(event -> s.inbox().put(event.getState()));
        }

        ask(fault);
        eventually(() -> s.inbox().peek().stream().filter("CLIENT_CONNECTED"::equals).count() >= 2, true);

        assertThat(people.isEmpty()).isTrue();
        assertThat(datasets.get("doi:1")).isEqualTo(record);
        for (Echo echo : echoes) {
            echo.hearsAgain();
        }
        // The old client believes that the cluster has its schema, and the new one needs it.
        people.set("alan", PEOPLE.get(1));
        HazelcastInstance newcomer = connect();
        assertThat(newcomer.getMap(s.name()).get("alan")).isEqualTo(PEOPLE.get(1));
        if (HAS_CP) {
            assertThat(newcomer.getCPSubsystem().getLock(s.name()).tryLock()).isTrue();
        }
    }
}
