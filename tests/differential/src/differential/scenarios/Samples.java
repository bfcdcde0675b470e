package differential.scenarios;

import com.hazelcast.query.Predicate;
import com.hazelcast.query.Predicates;
import differential.Dice;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Keys, values and items, from ranges so small that operations often meet. */
final class Samples {
    static final List<String> KEYS = List.of("k0", "k1", "k2", "k3", "");

    /** Longer than 16 bits can count. */
    private static final String HUGE = "h".repeat(70_000);

    private Samples() {}

    static String key(Dice dice) {
        return dice.among(KEYS);
    }

    static String value(Dice dice) {
        return dice.oneIn(40) ? HUGE : dice.pick("a", "b", "c", "");
    }

    static Map<String, String> entries(Dice dice) {
        Map<String, String> entries = new LinkedHashMap<>();
        dice.several(0, 4, () -> key(dice)).forEach(key -> entries.put(key, value(dice)));
        return entries;
    }

    /** A predicate over those keys and values. */
    static Predicate<String, String> filter(Dice dice) {
        String value = dice.pick("a", "b", "c", "");
        return dice.pick(
                Predicates.equal("this", value),
                Predicates.notEqual("this", value),
                Predicates.greaterThan("this", value),
                Predicates.lessEqual("__key", key(dice)));
    }

    /** A timeout for a call that has no need to wait. Any will do, however negative or long. */
    static long anyTimeout(Dice dice) {
        return dice.pick(Long.MIN_VALUE, -2L, -1L, 0L, 1L << 32, Long.MAX_VALUE);
    }

    /** The three ones are different items. */
    static Object item(Dice dice) {
        return dice.oneIn(40) ? HUGE : dice.<Object>pick("a", "b", "é", "", 1, 1L, 1.0);
    }

    static List<Object> items(Dice dice) {
        return dice.several(0, 4, () -> item(dice));
    }
}
