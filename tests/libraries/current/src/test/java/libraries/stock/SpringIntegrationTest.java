package libraries.stock;

import static org.assertj.core.api.Assertions.assertThat;

import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import java.io.Serializable;
import java.util.stream.Stream;
import libraries.Grid;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.expression.spel.standard.SpelExpressionParser;
import org.springframework.integration.channel.QueueChannel;
import org.springframework.integration.config.EnableIntegration;
import org.springframework.integration.dsl.IntegrationFlow;
import org.springframework.integration.dsl.context.IntegrationFlowContext;
import org.springframework.integration.hazelcast.CacheListeningPolicyType;
import org.springframework.integration.hazelcast.inbound.AbstractHazelcastMessageProducer;
import org.springframework.integration.hazelcast.inbound.HazelcastContinuousQueryMessageProducer;
import org.springframework.integration.hazelcast.inbound.HazelcastEventDrivenMessageProducer;
import org.springframework.integration.hazelcast.message.EntryEventMessagePayload;
import org.springframework.integration.hazelcast.metadata.HazelcastMetadataStore;
import org.springframework.integration.hazelcast.outbound.HazelcastCacheWritingMessageHandler;
import org.springframework.integration.selector.MetadataStoreSelector;
import org.springframework.integration.support.MessageBuilder;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageChannel;
import org.springframework.messaging.support.GenericMessage;

class SpringIntegrationTest {
    private static final long PATIENCE_MILLIS = 10_000;

    @AutoClose("shutdown")
    private static final HazelcastInstance GRID = Grid.connect();

    @AutoClose
    private final ConfigurableApplicationContext context = new AnnotationConfigApplicationContext(Application.class);

    private final QueueChannel output = new QueueChannel();

    @Test
    void whatOneAdapterWritesToAMapAnotherHears() {
        IMap<String, String> orders = GRID.getMap("integration-orders");
        var inbound = new HazelcastEventDrivenMessageProducer(orders);
        inbound.setCacheEventTypes("ADDED,UPDATED");
        listen(inbound);
        var outbound = new HazelcastCacheWritingMessageHandler();
        outbound.setDistributedObject(orders);
        outbound.setKeyExpression(new SpelExpressionParser().parseExpression("headers.order"));
        MessageChannel input = start(flow -> flow.handle(outbound));

        input.send(MessageBuilder.withPayload("placed").setHeader("order", "a").build());
        input.send(MessageBuilder.withPayload("paid").setHeader("order", "a").build());

        assertThat(next()).isEqualTo(new EntryEventMessagePayload<>("a", "placed", null));
        assertThat(next()).isEqualTo(new EntryEventMessagePayload<>("a", "paid", "placed"));
    }

    @Test
    void aContinuousQueryHearsOnlyMatches() {
        IMap<String, Parcel> parcels = GRID.getMap("integration-parcels");
        var inbound = new HazelcastContinuousQueryMessageProducer(parcels, "grams > 1000");
        inbound.setCacheEventTypes("ADDED,UPDATED");
        listen(inbound);

        // Events of one key keep their order, so the light parcel would come first.
        parcels.set("a", new Parcel(20));
        parcels.set("a", new Parcel(3000));

        assertThat(next()).extracting("value.grams").isEqualTo(3000);
    }

    @Test
    void aMetadataStoreFiltersDuplicates() {
        var unseen = new MetadataStoreSelector(
                message -> message.getPayload().toString(), new HazelcastMetadataStore(GRID));
        MessageChannel input = start(flow -> flow
                .filter(Message.class, unseen::accept, filter -> filter.discardChannel("nullChannel"))
                .channel(output));

        Stream.of("a", "b", "a", "c").map(GenericMessage::new).forEach(input::send);

        assertThat(output.clear()).<Object>map(Message::getPayload).containsExactly("a", "b", "c");
    }

    private void listen(AbstractHazelcastMessageProducer inbound) {
        // The default policy asks for the local member, which a client does not have.
        inbound.setCacheListeningPolicy(CacheListeningPolicyType.ALL);
        register(IntegrationFlow.from(inbound).channel(output).get());
    }

    private MessageChannel start(IntegrationFlow flow) {
        return register(flow).getInputChannel();
    }

    private IntegrationFlowContext.IntegrationFlowRegistration register(IntegrationFlow flow) {
        return context.getBean(IntegrationFlowContext.class).registration(flow).register();
    }

    private Object next() {
        Message<?> message = output.receive(PATIENCE_MILLIS);
        assertThat(message).as("the next message").isNotNull();
        return message.getPayload();
    }

    @EnableIntegration
    static class Application {}

    private static final class Parcel implements Serializable {
        private static final long serialVersionUID = 1;

        private final int grams;

        Parcel(int grams) {
            this.grams = grams;
        }
    }
}
