package libraries.worker;

import static org.apache.camel.component.hazelcast.HazelcastOperation.GET;
import static org.apache.camel.component.hazelcast.HazelcastOperation.INCREMENT;
import static org.apache.camel.component.hazelcast.HazelcastOperation.SET_VALUE;
import static org.assertj.core.api.Assertions.assertThat;

import com.hazelcast.core.HazelcastInstance;
import libraries.Grid;
import libraries.Routes;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

/** Camel's counter is a CP structure, which the stock client refuses. */
class CamelCounterTest {
    @AutoClose("shutdown")
    private static final HazelcastInstance GRID = Grid.connect();

    @AutoClose
    private final Routes routes = new Routes(GRID);

    @Test
    void anAtomicValueCounts() {
        String visits = Routes.uri("atomicvalue", "visits");

        routes.call(visits, SET_VALUE, 41L);

        assertThat(routes.call(visits, INCREMENT, null)).isEqualTo(42L);
        assertThat(routes.call(visits, GET, null)).isEqualTo(42L);
    }
}
