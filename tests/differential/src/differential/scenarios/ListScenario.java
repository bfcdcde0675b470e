package differential.scenarios;

import com.hazelcast.collection.IList;
import com.hazelcast.core.HazelcastInstance;
import differential.Stage;
import java.util.ArrayList;
import java.util.List;

final class ListScenario extends CollectionScenario<IList<Object>> {
    ListScenario(Stage stage) {
        super(stage, IList.class, HazelcastInstance::getList);
        does(5, list -> list.add(index(), item()));
        writes(4, list -> list.addAll(index(), items()));
        writes(4, list -> list.set(index(), item()));
        writes(4, list -> list.remove(index()));
        reads(4, list -> list.get(index()));
        reads(2, list -> list.indexOf(item()));
        reads(2, list -> list.lastIndexOf(item()));
        reads(5, list -> list.subList(index(), index()));
        reads(5, IList::toArray);
        reads(3, list -> {
            List<Object> rest = new ArrayList<>();
            list.listIterator(index()).forEachRemaining(rest::add);
            return rest;
        });
        listens(3, (list, label) -> addListener(list, label, true), IList::removeItemListener);
    }

    /** Often out of range. */
    private int index() {
        return dice.orEdge(dice.between(-2, dice.pick(2, 9)));
    }
}
