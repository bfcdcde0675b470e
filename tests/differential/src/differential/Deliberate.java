package differential;

import com.hazelcast.core.EntryView;
import java.time.Duration;
import java.util.List;
import java.util.NavigableSet;
import java.util.TreeSet;

/** All that may differ between Hazelcast and Filbert, and why. */
public final class Deliberate {
    /** Patterns for a scenario's name, a step's calls, and each side's outcome. */
    private record Rule(String scenario, String calls, String hazelcast, String filbert) {}

    private static final List<Rule> RULES = List.of();

    private Deliberate() {}

    static boolean allows(String scenario, Step step) {
        return RULES.stream().anyMatch(rule -> scenario.matches(rule.scenario())
                && step.hazelcast().calls().matches(rule.calls())
                && step.hazelcast().toString().matches(rule.hazelcast())
                && step.filbert().toString().matches(rule.filbert()));
    }

    /** Sets, and what maps and queries return, have no promised order: Hazelcast's is that of its hash tables. */
    public static <T> Show.Text inAnyOrder(Iterable<T> items) {
        return new Show.Text(Show.each(items).stream().sorted().toList().toString());
    }

    /** An entry's cost is Hazelcast's heap use, so it is left out. Two clocks agree only roughly. */
    public static Show.Text entryView(EntryView<?, ?> view) {
        if (view == null) {
            return null;
        }
        return new Show.Text(Show.of(view.getKey()) + "=" + Show.of(view.getValue())
                + " version " + view.getVersion() + " hits " + view.getHits()
                + " ttl " + view.getTtl() + " maxIdle " + view.getMaxIdle()
                + " expires " + hour(view.getExpirationTime()) + " created " + hour(view.getCreationTime())
                + " updated " + hour(view.getLastUpdateTime()) + " read " + hour(view.getLastAccessTime())
                + " stored " + hour(view.getLastStoredTime()));
    }

    private static String hour(long time) {
        if (time <= 0 || time == Long.MAX_VALUE) {
            return Long.toString(time);
        }
        return "in " + Duration.ofMillis(time - System.currentTimeMillis()).plusMinutes(30).toHours() + "h";
    }

    /** Fences and flake ids promise only their order, so each is shown as its rank among those seen. */
    public static final class Ranks {
        private final NavigableSet<Long> seen = new TreeSet<>();

        public Show.Text of(long number) {
            if (number <= 0) {
                return new Show.Text(Long.toString(number));
            }
            String age = seen.add(number) ? "new" : "known";
            return new Show.Text(age + ", below " + seen.tailSet(number, false).size() + " others");
        }
    }
}
