package libraries.worker;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import com.hazelcast.core.HazelcastInstance;
import java.util.stream.Stream;
import libraries.Grid;
import libraries.Routes;
import org.apache.camel.Exchange;
import org.apache.camel.component.mock.MockEndpoint;
import org.apache.camel.processor.aggregate.hazelcast.HazelcastAggregationRepository;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

/** The repository takes a fenced lock for each addition, and moves a finished group in a transaction. */
class CamelAggregationTest {
    @AutoClose("shutdown")
    private static final HazelcastInstance GRID = Grid.connect();

    @AutoClose
    private final Routes routes = new Routes(GRID);

    @Test
    void messagesAreGatheredByKey() throws Exception {
        MockEndpoint output = routes.mock("output");
        routes.add(route -> route.from("direct:input")
                .aggregate(route.simple("${body.substring(0,1)}"), CamelAggregationTest::join)
                .aggregationRepository(new HazelcastAggregationRepository("camel-groups", GRID))
                .completionSize(2)
                .to(output));
        output.expectedBodiesReceived("a1+a2");

        Stream.of("a1", "b1", "a2").forEach(body -> routes.send("direct:input", body));

        output.assertIsSatisfied();
        assertThat(GRID.getMap("camel-groups").keySet()).containsExactly("b");
        await().until(GRID.getMap("camel-groups-completed")::isEmpty);
    }

    private static Exchange join(Exchange group, Exchange next) {
        if (group == null) {
            return next;
        }
        group.getIn().setBody(group.getIn().getBody() + "+" + next.getIn().getBody());
        return group;
    }
}
