package differential.scenarios;

import static com.hazelcast.transaction.TransactionOptions.TransactionType.ONE_PHASE;
import static com.hazelcast.transaction.TransactionOptions.TransactionType.TWO_PHASE;
import static differential.Deliberate.inAnyOrder;

import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import com.hazelcast.query.Predicates;
import com.hazelcast.transaction.TransactionContext;
import com.hazelcast.transaction.TransactionOptions;
import com.hazelcast.transaction.TransactionalMap;
import com.hazelcast.transaction.TransactionalMultiMap;
import com.hazelcast.transaction.TransactionalQueue;
import differential.Scenario;
import differential.Show;
import differential.Stage;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.BiFunction;

/** A step is a whole transaction. It gives each call's result, and then what the structures hold. */
final class TransactionScenario extends Scenario<IMap<String, Integer>> {
    private record Choice(String label, BiFunction<String, Integer, Object> call) {}

    private final String name;
    // In a transaction, Hazelcast mixes up a set, a list and a queue of one name.
    private final String set;
    private final String list;

    TransactionScenario(Stage stage) {
        super(stage, IMap.class, HazelcastInstance::getMap);
        name = stage.name();
        set = name + "-set";
        list = name + "-list";
        writes(1, map -> transact());
    }

    private List<Object> transact() {
        HazelcastInstance client = caller().client();
        TransactionOptions options = new TransactionOptions().setTransactionType(dice.pick(ONE_PHASE, TWO_PHASE));
        TransactionContext transaction = client.newTransactionContext(options);
        transaction.beginTransaction();
        List<Choice> choices = choices(transaction);
        List<Object> results = new ArrayList<>();
        for (Choice choice : dice.several(0, 6, () -> dice.among(choices))) {
            String key = dice.pick("a", "b", "c");
            int value = dice.below(3);
            note(choice.label() + "(" + key + ", " + value + ")");
            results.add(choice.call().apply(key, value));
        }
        if (dice.oneIn(4)) {
            note("rollback");
            transaction.rollbackTransaction();
        } else {
            transaction.commitTransaction();
        }
        results.add(List.of(inAnyOrder(client.getMap(name).entrySet()), inAnyOrder(client.getMultiMap(name).entrySet()),
                inAnyOrder(client.getSet(set)), Show.of(client.getList(list)),
                Arrays.toString(client.getQueue(name).toArray())));
        return results;
    }

    private List<Choice> choices(TransactionContext transaction) {
        TransactionalMap<String, Integer> map = transaction.getMap(name);
        TransactionalMultiMap<String, Integer> multi = transaction.getMultiMap(name);
        TransactionalQueue<Integer> queue = transaction.getQueue(name);
        return List.of(
                new Choice("map.put", map::put),
                new Choice("map.putIfAbsent", map::putIfAbsent),
                new Choice("map.replace", map::replace),
                new Choice("map.replaceOne", (key, value) -> map.replace(key, 1, value)),
                new Choice("map.removeIfSame", map::remove),
                new Choice("map.remove", (key, value) -> map.remove(key)),
                new Choice("map.get", (key, value) -> map.get(key)),
                new Choice("map.getForUpdate", (key, value) -> map.getForUpdate(key)),
                new Choice("map.containsKey", (key, value) -> map.containsKey(key)),
                new Choice("map.size", (key, value) -> map.size()),
                new Choice("map.keySet", (key, value) -> inAnyOrder(map.keySet())),
                new Choice("map.values", (key, value) -> inAnyOrder(map.values(Predicates.equal("this", value)))),
                new Choice("multi.put", multi::put),
                new Choice("multi.removeEntry", multi::remove),
                new Choice("multi.remove", (key, value) -> inAnyOrder(multi.remove(key))),
                new Choice("multi.get", (key, value) -> inAnyOrder(multi.get(key))),
                new Choice("multi.valueCount", (key, value) -> multi.valueCount(key)),
                new Choice("multi.size", (key, value) -> multi.size()),
                new Choice("set.add", (key, value) -> transaction.getSet(set).add(value)),
                new Choice("set.remove", (key, value) -> transaction.getSet(set).remove(value)),
                new Choice("set.size", (key, value) -> transaction.getSet(set).size()),
                new Choice("list.add", (key, value) -> transaction.getList(list).add(value)),
                new Choice("list.remove", (key, value) -> transaction.getList(list).remove(value)),
                new Choice("list.size", (key, value) -> transaction.getList(list).size()),
                new Choice("queue.offer", (key, value) -> queue.offer(value)),
                new Choice("queue.poll", (key, value) -> queue.poll()),
                new Choice("queue.peek", (key, value) -> queue.peek()),
                new Choice("queue.size", (key, value) -> queue.size()));
    }

    @Override
    protected void cleanUp(HazelcastInstance client) {
        super.cleanUp(client);
        client.getMultiMap(name).destroy();
        client.getSet(set).destroy();
        client.getList(list).destroy();
        client.getQueue(name).destroy();
    }
}
