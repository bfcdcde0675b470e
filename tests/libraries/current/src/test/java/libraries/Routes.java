package libraries;

import com.hazelcast.core.HazelcastInstance;
import java.util.HashMap;
import java.util.Map;
import org.apache.camel.CamelContext;
import org.apache.camel.ProducerTemplate;
import org.apache.camel.builder.LambdaRouteBuilder;
import org.apache.camel.builder.RouteBuilder;
import org.apache.camel.component.hazelcast.HazelcastConstants;
import org.apache.camel.component.hazelcast.HazelcastOperation;
import org.apache.camel.component.mock.MockEndpoint;
import org.apache.camel.impl.DefaultCamelContext;

/** A Camel context whose Hazelcast endpoints all use one client. Without one, each would embed a member. */
public final class Routes implements AutoCloseable {
    private final CamelContext camel = new DefaultCamelContext();
    private final ProducerTemplate template;

    public Routes(HazelcastInstance grid) {
        camel.getRegistry().bind("grid", grid);
        camel.start();
        template = camel.createProducerTemplate();
    }

    /** The URI of the structure {@code camel-<name>}. */
    public static String uri(String kind, String name) {
        return "hazelcast-" + kind + ":camel-" + name + "?hazelcastInstance=#grid";
    }

    public void add(LambdaRouteBuilder routes) throws Exception {
        RouteBuilder.addRoutes(camel, routes);
    }

    public MockEndpoint mock(String name) {
        return camel.getEndpoint("mock:" + name, MockEndpoint.class);
    }

    public void send(String uri, Object body) {
        template.sendBody(uri, body);
    }

    public Object call(String uri, HazelcastOperation operation, Object body) {
        return call(uri, operation, body, Map.of());
    }

    public Object call(String uri, HazelcastOperation operation, Object body, Map<String, Object> headers) {
        Map<String, Object> all = new HashMap<>(headers);
        all.put(HazelcastConstants.OPERATION, operation);
        return template.requestBodyAndHeaders(uri, body, all);
    }

    @Override
    public void close() {
        camel.stop();
    }
}
