package differential.scenarios;

import static differential.scenarios.Samples.anyTimeout;
import static java.util.concurrent.TimeUnit.MILLISECONDS;

import com.hazelcast.collection.IQueue;
import com.hazelcast.core.HazelcastInstance;
import differential.Stage;
import java.util.ArrayList;
import java.util.List;

final class QueueScenario extends CollectionScenario<IQueue<Object>> {
    private QueueScenario(Stage stage) {
        super(stage, IQueue.class, HazelcastInstance::getQueue);
        writes(5, queue -> queue.offer(item()));
        writes(2, queue -> queue.offer(item(), dice.pick(0, 2), MILLISECONDS));
        writes(2, queue -> queue.remainingCapacity() > 0 && queue.offer(item(), anyTimeout(dice), MILLISECONDS));
        does(3, queue -> {
            if (queue.remainingCapacity() > 0) {
                queue.put(item());
            }
        });
        writes(4, IQueue::poll);
        writes(2, queue -> queue.poll(dice.pick(0, 2), MILLISECONDS));
        writes(2, queue -> queue.isEmpty() ? null : queue.poll(anyTimeout(dice), MILLISECONDS));
        writes(2, queue -> queue.isEmpty() ? null : queue.take());
        writes(3, queue -> {
            List<Object> drained = new ArrayList<>();
            int most = dice.orEdge(dice.between(-1, 3));
            int count = dice.oneIn(4) ? queue.drainTo(drained) : queue.drainTo(drained, most);
            return List.of(count, drained);
        });
        reads(3, IQueue::peek);
        reads(3, IQueue::remainingCapacity);
        reads(5, IQueue::toArray);
        listens(3, (queue, label) -> addListener(queue, label, true), IQueue::removeItemListener);
    }

    static QueueScenario unbounded(Stage stage) {
        return new QueueScenario(stage);
    }

    static QueueScenario bounded(Stage stage) {
        stage.cluster().setQueueCapacity(stage.name(), stage.dice().between(1, 5));
        return new QueueScenario(stage);
    }
}
