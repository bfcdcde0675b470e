package libraries.stock;

import static org.apache.camel.component.hazelcast.HazelcastConstants.LISTENER_ACTION;
import static org.apache.camel.component.hazelcast.HazelcastConstants.OBJECT_ID;
import static org.apache.camel.component.hazelcast.HazelcastOperation.ADD;
import static org.apache.camel.component.hazelcast.HazelcastOperation.DELETE;
import static org.apache.camel.component.hazelcast.HazelcastOperation.GET;
import static org.apache.camel.component.hazelcast.HazelcastOperation.PUBLISH;
import static org.apache.camel.component.hazelcast.HazelcastOperation.PUT;
import static org.apache.camel.component.hazelcast.HazelcastOperation.READ_ONCE_TAIL;
import static org.apache.camel.component.hazelcast.HazelcastOperation.REMOVE_VALUE;
import static org.apache.camel.component.hazelcast.HazelcastOperation.UPDATE;
import static org.assertj.core.api.Assertions.assertThat;

import com.hazelcast.core.HazelcastInstance;
import java.util.Map;
import java.util.stream.Stream;
import libraries.Grid;
import libraries.Routes;
import org.apache.camel.component.hazelcast.HazelcastConstants;
import org.apache.camel.component.hazelcast.HazelcastOperation;
import org.apache.camel.component.mock.MockEndpoint;
import org.apache.camel.processor.idempotent.hazelcast.HazelcastIdempotentRepository;
import org.assertj.core.api.InstanceOfAssertFactories;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class CamelTest {
    @AutoClose("shutdown")
    private static final HazelcastInstance GRID = Grid.connect();

    @AutoClose
    private final Routes routes = new Routes(GRID);

    private final MockEndpoint output = routes.mock("output");

    @Test
    void aMapIsWrittenQueriedAndHeard() throws Exception {
        String stock = Routes.uri("map", "stock");
        Map<String, Object> tea = Map.of(OBJECT_ID, "tea");
        routes.add(route -> route.from(stock).setBody(route.header(LISTENER_ACTION)).to(output));
        output.expectedBodiesReceived("added", "updated", "removed");

        routes.call(stock, PUT, 1, tea);
        routes.call(stock, UPDATE, 7, tea);
        assertThat(routes.call(stock, GET, null, tea)).isEqualTo(7);
        assertThat(routes.call(stock, HazelcastOperation.QUERY, null, Map.of(HazelcastConstants.QUERY, "this > 5")))
                .asInstanceOf(InstanceOfAssertFactories.COLLECTION)
                .containsExactly(7);
        routes.call(stock, DELETE, null, tea);

        output.assertIsSatisfied();
    }

    @Test
    void aMultiMapKeepsSeveralValues() {
        String tags = Routes.uri("multimap", "tags");
        Map<String, Object> tea = Map.of(OBJECT_ID, "tea");

        Stream.of("green", "hot", "loose").forEach(tag -> routes.call(tags, PUT, tag, tea));
        routes.call(tags, REMOVE_VALUE, "hot", tea);

        assertThat(routes.call(tags, GET, null, tea))
                .asInstanceOf(InstanceOfAssertFactories.COLLECTION)
                .containsExactlyInAnyOrder("green", "loose");
    }

    @Test
    void aReplicatedMapIsWrittenAndHeard() throws Exception {
        String rates = Routes.uri("replicatedmap", "rates");
        routes.add(route -> route.from(rates).setBody(route.header(OBJECT_ID)).to(output));
        output.expectedBodiesReceived("vat");

        routes.call(rates, PUT, 20, Map.of(OBJECT_ID, "vat"));

        output.assertIsSatisfied();
        assertThat(routes.call(rates, GET, null, Map.of(OBJECT_ID, "vat"))).isEqualTo(20);
    }

    @Test
    void aQueueIsPolledInOrder() throws Exception {
        String jobs = Routes.uri("queue", "jobs");
        output.expectedBodiesReceived("a", "b", "c");

        Stream.of("a", "b", "c").forEach(job -> routes.call(jobs, ADD, job));
        routes.add(route -> route.from(jobs + "&queueConsumerMode=Poll&pollingTimeout=200")
                .filter(route.body().isNotNull())
                .to(output));

        output.assertIsSatisfied();
    }

    @Test
    void sedaJoinsTwoRoutes() throws Exception {
        String stage = Routes.uri("seda", "stage") + "&pollTimeout=200";
        routes.add(route -> route.from(stage).to(output));
        output.expectedBodiesReceived("a", "b");

        routes.send(stage, "a");
        routes.send(stage, "b");

        output.assertIsSatisfied();
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void aTopicDelivers(boolean reliable) throws Exception {
        String news = Routes.uri("topic", "news-" + reliable) + "&reliable=" + reliable;
        routes.add(route -> route.from(news).setBody(route.simple("${body.messageObject}")).to(output));
        output.expectedBodiesReceived("a", "b");

        routes.call(news, PUBLISH, "a");
        routes.call(news, PUBLISH, "b");

        output.assertIsSatisfied();
    }

    @ParameterizedTest
    @ValueSource(strings = {"list", "set"})
    void aCollectionIsWrittenAndHeard(String kind) throws Exception {
        String guests = Routes.uri(kind, "guests");
        routes.add(route -> route.from(guests)
                .setBody(route.simple("${header." + LISTENER_ACTION + "} ${body.item}"))
                .to(output));
        output.expectedBodiesReceived("added ada", "removed ada");

        routes.call(guests, ADD, "ada");
        routes.call(guests, REMOVE_VALUE, "ada");

        output.assertIsSatisfied();
    }

    @Test
    void aRingbufferGivesItsLastItem() {
        String readings = Routes.uri("ringbuffer", "readings");

        routes.call(readings, ADD, "a");
        routes.call(readings, ADD, "b");

        assertThat(routes.call(readings, READ_ONCE_TAIL, null)).isEqualTo("b");
    }

    @Test
    void anIdempotentConsumerDropsDuplicates() throws Exception {
        routes.add(route -> route.from("direct:input")
                .idempotentConsumer(route.body(), new HazelcastIdempotentRepository(GRID, "camel-seen"))
                .to(output));
        output.expectedBodiesReceived("a", "b", "c");

        Stream.of("a", "b", "a", "c").forEach(body -> routes.send("direct:input", body));

        output.assertIsSatisfied();
    }
}
