package differential;

import static java.util.concurrent.Executors.callable;

import com.hazelcast.core.DistributedObject;
import com.hazelcast.core.EntryView;
import com.hazelcast.cp.ISemaphore;
import com.hazelcast.crdt.pncounter.PNCounter;
import com.hazelcast.map.IMap;
import com.hazelcast.multimap.MultiMap;
import com.hazelcast.query.Predicate;
import com.hazelcast.replicatedmap.ReplicatedMap;
import java.math.BigDecimal;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.NavigableSet;
import java.util.Objects;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;

/** All that may differ between Hazelcast and Filbert, and why. */
public final class Deliberate {
    /** A step that may have another result, as regular expressions for its calls and each {@link Outcome#answer}. */
    private record Result(String scenario, String calls, String hazelcast, String filbert) {}

    private static final List<Result> RESULTS = List.of(
            // After an empty read Hazelcast says to go on from sequence 0. Filbert names the next sequence.
            new Result("ringbuffer.*", ".*readManyAsync.*", "\\[] read 0 next 0", "\\[] read 0 next \\d+"),
            // Hazelcast puts an item into a result that has room for none.
            new Result("ringbuffer.*", ".*readManyAsync\\(\\S+ 0, 0, null\\)",
                    "throws ArrayIndexOutOfBoundsException.*", "\\[] read 0 next \\d+"),
            // Filbert refuses a malformed query as such. Hazelcast trips over it, if an entry leads it that far.
            new Result("query.*", ".*\\[-1].*", ".*", "throws IllegalArgumentException .*is malformed.*"),
            new Result("query.*", ".*REGEX '\\('.*", ".*", "throws IllegalArgumentException .*unclosed group.*"),
            new Result("query.*", ".* to page -\\d.*", ".*", "throws IllegalArgumentException .*not be negative.*"),
            // A query that does not fit the data fails on Hazelcast with whatever Java threw.
            new Result("query.*", ".*", "throws (NullPointer|ClassCast|NumberFormat)Exception.*", "throws .*"),
            new Result("query.*", ".*", "throws .*(DateTimeParseException|Unable to parse date).*", "throws .*"),
            // To read the text of a `java.util.Date` takes Java's names for time zones.
            new Result("query.*", ".* keySet\\(\\w+=\\w{3} \\w{3} .*", "\\[.*]",
                    "throws .* is a java.util.Date, and .*"),
            // That is also how LIKE fails on what is not a string, except with a sorted index.
            new Result("query.*index", ".* keySet\\(\\S+ LIKE '1%'\\)", "\\[.*]", "throws QueryException.*"),
            // Hazelcast cannot serialize its own stand-in for a field of a null record. Filbert gives null.
            new Result("query-(compact|portable).*", ".* of .*home\\..*; project.*",
                    "throws HazelcastSerializationException.*", ".*null.*"),
            // Past the end of a Java array Filbert finds null, as both do in a list.
            new Result("query-serializable.*", ".* keySet\\(marks\\[(3|2147483647)]=null\\)",
                    ".*ArrayIndexOutOfBoundsException.*", "\\[.*]"),
            // To order or send a constant of an enum, or to know a value's supertypes, takes a worker.
            new Result("query-serializable.*", ".*( of [^;]*rank|keySet\\((rank(<|>| BETWEEN)| instanceOf)).*", ".*",
                    "throws .*members cannot run.*"),
            // Hazelcast takes a counter that another client destroyed for a stale replica. Filbert starts from 0.
            new Result("pn-counter", ".*", "throws ConsistencyLostException.*", "-?\\d+L"),
            // Hazelcast's count of permits wraps around.
            new Result("cp-semaphore", ".*", "done|true|\\d+",
                    "throws IllegalArgumentException .*that many permits.*"));

    private Deliberate() {}

    static boolean allows(String scenario, Step step) {
        return step.sameEvents() && RESULTS.stream().anyMatch(rule -> scenario.matches(rule.scenario())
                && step.hazelcast().calls().matches(rule.calls())
                && step.hazelcast().answer().matches(rule.hazelcast())
                && step.filbert().answer().matches(rule.filbert()));
    }

    /** The events that Filbert should send, where Hazelcast sent these. */
    static List<String> amend(String scenario, Outcome outcome) {
        Stream<String> events = outcome.events().stream();
        return (switch (scenario + " " + outcome.operation()) {
            // Filbert announces only changes, and these calls may have changed nothing.
            case "multimap clear/0", "replicated-map clear/0" -> events.filter(event -> !event.endsWith("_ALL 0"));
            case "replicated-map remove/1" -> events.filter(event -> !outcome.result().equals("null"));
            // Hazelcast announces a removal by index without its item, and even if it failed.
            case "list remove/1" -> events.filter(event -> !outcome.threw())
                    .map(event -> event.replace("with values null", "with values " + outcome.result()));
            // Hazelcast was sent a remove for this delete, which has no old value.
            default -> scenario.equals("multimap") || !outcome.operation().startsWith("delete")
                    ? events
                    : events.map(event -> event.replaceAll("REMOVED .*", "REMOVED null -> null"));
        }).toList();
    }

    /** A listener lasts until it is removed. Hazelcast's end with their object, so there they are added again. */
    static boolean endsListeners(String operation) {
        return operation.equals("destroy/0");
    }

    /** Hazelcast announces the items of these calls in the order of a hash table. */
    static boolean ordersEvents(String scenario, String operation) {
        return !(scenario + " " + operation).matches("queue.* addAll/1|list (.*All|clear|destroy)/.");
    }

    /**
     * What Hazelcast gets in place of a call, or null. Some of its calls mislead a listener, so while
     * there is one it gets equivalent calls, which have the events that Filbert should send.
     */
    @SuppressWarnings("unchecked")
    static Callable<Object> equivalent(Object object, String call, Object[] args, boolean listening) {
        // Hazelcast appends at a negative index, against the contract of a list.
        if (call.equals("add/2") && (Integer) args[0] < 0) {
            return () -> Objects.checkIndex((Integer) args[0], 0);
        }
        // Hazelcast would make a list with room for this many entries.
        if (call.equals("iterator/1") && ((Integer) args[0] < 0 || (Integer) args[0] == Integer.MAX_VALUE)) {
            return ((Iterable<?>) object)::iterator;
        }
        // Hazelcast would overflow its stack on the one number that it cannot negate, so it gets two halves.
        if (object instanceof PNCounter counter && args != null && args[0].equals(Long.MIN_VALUE)) {
            return () -> {
                long before = counter.getAndAdd(Long.MIN_VALUE / 2);
                long after = counter.addAndGet(Long.MIN_VALUE / 2);
                return call.startsWith("get") ? before : after;
            };
        }
        // Hazelcast would keep the key, without values.
        if (call.equals("putAllAsync/2") && ((Collection<?>) args[1]).isEmpty()) {
            return () -> CompletableFuture.completedFuture(null);
        }
        // Hazelcast would book the negative count to the session, which then cannot release all it acquires.
        if (object instanceof ISemaphore semaphore && call.equals("drainPermits/0")) {
            int count = semaphore.availablePermits();
            return count >= 0 ? null : callable(() -> semaphore.increasePermits(-count), (Object) count);
        }
        // A negative TTL is none, as on a map. Hazelcast refuses it.
        if (object instanceof ReplicatedMap<?, ?> && call.equals("put/4") && (Long) args[2] < 0) {
            return () -> ((Map<Object, Object>) object).put(args[0], args[1]);
        }
        // This removes what the query finds, but for locked keys. Hazelcast's ignores locks, and differs from
        // its own queries on NOT.
        if (object instanceof IMap<?, ?> && call.equals("removeAll/1")) {
            IMap<Object, Object> map = (IMap<Object, Object>) object;
            Set<Object> found = map.keySet((Predicate<Object, Object>) args[0]);
            return callable(() -> found.stream().filter(key -> !map.isLocked(key)).forEach(map::remove));
        }
        if (!listening) {
            return null;
        }
        if (object instanceof IMap<?, ?>) {
            IMap<Object, Object> map = (IMap<Object, Object>) object;
            return switch (call) {
                // These announce an update as an addition.
                case "setAll/1" -> callable(() -> map.putAll((Map<Object, Object>) args[0]));
                case "tryPut/4" -> () -> map.tryLock(args[0]) && setAndUnlock(map, args[0], args[1]);
                // These test a listener's predicate on null, not on the old value.
                case "delete/1" -> () -> map.remove(args[0]);
                case "deleteAsync/1" -> () -> map.removeAsync(args[0]).thenApply(Objects::nonNull);
                default -> null;
            };
        }
        // This announces items that were already there.
        if (object instanceof Set<?> && call.equals("addAll/1")) {
            return () -> ((List<Object>) args[0]).stream().filter(((Set<Object>) object)::add).count() > 0;
        }
        // These two remove items in silence.
        if (object instanceof MultiMap<?, ?> map && call.equals("delete/1")) {
            return () -> map.remove(args[0]);
        }
        if (object instanceof Collection<?> items && call.equals("destroy/0")) {
            return callable(() -> clearAndDestroy(items));
        }
        return null;
    }

    private static boolean setAndUnlock(IMap<Object, Object> map, Object key, Object value) {
        map.set(key, value);
        map.unlock(key);
        return true;
    }

    private static void clearAndDestroy(Collection<?> items) {
        items.clear();
        // Hazelcast answers a call before it sends the events, but sends them before it serves the next.
        items.size();
        ((DistributedObject) items).destroy();
    }

    /** Hazelcast takes item 0 of an empty JSON array for an object, which breaks its indexes. Filbert finds null. */
    public static boolean canIndexInJson(List<?> array) {
        return !array.isEmpty();
    }

    /** Hazelcast fails on item 0 of an empty Java array, and if that is indexed so does the put. */
    public static int[] indexableInJava(List<Integer> items) {
        return items.isEmpty() ? new int[1] : items.stream().mapToInt(Integer::intValue).toArray();
    }

    /** All have one scale. To Filbert 1.0 equals 1.00, and to Hazelcast only where a sorted index answers. */
    public static BigDecimal decimal(double value) {
        return BigDecimal.valueOf(value).setScale(2);
    }

    /** Sets, and what maps and queries return, have no promised order: Hazelcast's is that of its hash tables. */
    public static <T> Show.Text inAnyOrder(Iterable<T> items) {
        return new Show.Text(Show.each(items).stream().sorted().toList().toString());
    }

    /**
     * Two clocks agree only roughly. Left out are the cost, which is Hazelcast's heap use, and the
     * time of the last update, which Hazelcast has only for entries that expire and Filbert for none.
     * Nor does Filbert show the hits and last read by which a map {@code evicts}.
     */
    public static Show.Text entryView(EntryView<?, ?> view, boolean evicts) {
        if (view == null) {
            return null;
        }
        return new Show.Text(Show.of(view.getKey()) + "=" + Show.of(view.getValue())
                + " version " + view.getVersion()
                + " ttl " + view.getTtl() + " maxIdle " + view.getMaxIdle()
                + " expires " + hour(view.getExpirationTime()) + " created " + hour(view.getCreationTime())
                + " stored " + hour(view.getLastStoredTime())
                + (evicts ? "" : " hits " + view.getHits() + " read " + hour(view.getLastAccessTime())));
    }

    private static String hour(long time) {
        if (time <= 0 || time == Long.MAX_VALUE) {
            return Long.toString(time);
        }
        Duration left = Duration.ofMillis(time - System.currentTimeMillis()).plusMinutes(30);
        // Hazelcast counts seconds in 32 bits, and takes a time that overflows them for never.
        return left.toDays() > 50 * 365 ? Long.toString(Long.MAX_VALUE) : "in " + left.toHours() + "h";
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
