package differential.scenarios;

import com.hazelcast.query.Predicate;
import com.hazelcast.query.Predicates;
import differential.Dice;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Keys, values and items, from ranges so small that operations often meet. */
final class Samples {
    static final List<String> KEYS = List.of("k0", "k1", "k2", "k3", "k4");

    private Samples() {}

    static String key(Dice dice) {
        return dice.among(KEYS);
    }

    static String value(Dice dice) {
        return dice.pick("a", "b", "c", "");
    }

    static Map<String, String> entries(Dice dice) {
        Map<String, String> entries = new LinkedHashMap<>();
        dice.several(0, 4, () -> key(dice)).forEach(key -> entries.put(key, value(dice)));
        return entries;
    }

    /** A predicate over those keys and values. */
    static Predicate<String, String> filter(Dice dice) {
        return dice.pick(
                Predicates.equal("this", value(dice)),
                Predicates.notEqual("this", value(dice)),
                Predicates.greaterThan("this", value(dice)),
                Predicates.lessEqual("__key", key(dice)));
    }

    /** The three ones are different items. */
    static Object item(Dice dice) {
        return dice.<Object>pick("a", "b", "é", "", 1, 1L, 1.0);
    }

    static List<Object> items(Dice dice) {
        return dice.several(0, 4, () -> item(dice));
    }
}
