package differential.scenarios;

import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.topic.ITopic;
import com.hazelcast.topic.Message;
import com.hazelcast.topic.MessageListener;
import differential.Inbox;
import differential.Scenario;
import differential.Show;
import differential.Stage;
import java.util.List;
import java.util.function.BiFunction;

final class TopicScenario extends Scenario<ITopic<Object>> {
    private TopicScenario(Stage stage, BiFunction<HazelcastInstance, String, ITopic<Object>> open) {
        super(stage, ITopic.class, open);
        does(8, topic -> {
            topic.publish(Samples.item(dice));
            expectEvents(listeners());
        });
        does(4, topic -> {
            List<Object> messages = dice.several(0, 4, () -> Samples.item(dice));
            topic.publishAll(messages);
            expectEvents(listeners() * messages.size());
        });
        listens(2, (topic, label) -> topic.addMessageListener(new Messages(inbox, label)),
                ITopic::removeMessageListener);
    }

    static TopicScenario plain(Stage stage) {
        return new TopicScenario(stage, HazelcastInstance::getTopic);
    }

    static TopicScenario reliable(Stage stage) {
        return new TopicScenario(stage, HazelcastInstance::getReliableTopic);
    }

    private record Messages(Inbox inbox, String label) implements MessageListener<Object> {
        @Override
        public void onMessage(Message<Object> message) {
            inbox.add(label, Show.of(message.getMessageObject()));
        }

        @Override
        public String toString() {
            return label;
        }
    }
}
