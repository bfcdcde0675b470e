package libraries.worker;

import static org.assertj.core.api.Assertions.assertThat;

import com.hazelcast.core.HazelcastInstance;
import java.util.List;
import libraries.Grid;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.integration.channel.QueueChannel;
import org.springframework.integration.config.EnableIntegration;
import org.springframework.integration.dsl.IntegrationFlow;
import org.springframework.integration.dsl.context.IntegrationFlowContext;
import org.springframework.integration.hazelcast.store.HazelcastMessageStore;
import org.springframework.integration.support.MessageBuilder;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageChannel;

/** Spring Integration's message store removes a group by a lambda, which only a worker can run. */
class MessageStoreTest {
    @AutoClose("shutdown")
    private static final HazelcastInstance GRID = Grid.connect();

    @AutoClose
    private final ConfigurableApplicationContext context = new AnnotationConfigApplicationContext(Application.class);

    private final QueueChannel output = new QueueChannel();

    @Test
    void anAggregatorFinishesAGroupThatAnotherBegan() {
        startAggregator().send(part("tea", "first", 1));
        startAggregator().send(part("ink", "second", 1));
        assertThat(output.getQueueSize()).isZero();

        startAggregator().send(part("jam", "first", 2));

        assertThat(output.clear()).<Object>map(Message::getPayload).containsExactly(List.of("tea", "jam"));
        HazelcastMessageStore store = new HazelcastMessageStore(GRID);
        assertThat(store.getMessageCount()).isOne();
        assertThat(store.getMessagesForGroup("second")).<Object>map(Message::getPayload).containsExactly("ink");
    }

    private static Message<String> part(String item, String basket, int number) {
        return MessageBuilder.withPayload(item).pushSequenceDetails(basket, number, 2).build();
    }

    private MessageChannel startAggregator() {
        HazelcastMessageStore store = new HazelcastMessageStore(GRID);
        IntegrationFlow aggregator = flow -> flow.aggregate(spec -> spec.messageStore(store)).channel(output);
        return context.getBean(IntegrationFlowContext.class).registration(aggregator).register().getInputChannel();
    }

    @EnableIntegration
    static class Application {}
}
