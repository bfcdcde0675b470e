package filbert.tests;

import static filbert.tests.Checks.numbered;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import com.hazelcast.aggregation.Aggregator;
import com.hazelcast.aggregation.Aggregators;
import com.hazelcast.config.AttributeConfig;
import com.hazelcast.config.MapConfig;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import com.hazelcast.map.listener.EntryUpdatedListener;
import com.hazelcast.projection.Projections;
import com.hazelcast.query.PagingPredicate;
import com.hazelcast.query.Predicate;
import com.hazelcast.query.Predicates;
import com.hazelcast.query.extractor.ValueCollector;
import com.hazelcast.query.extractor.ValueExtractor;
import filbert.tests.Code.OutOfStock;
import filbert.tests.Code.Person;
import java.io.Serializable;
import java.util.Collection;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;

@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class QueriesTest {
    @AutoClose
    private final Cluster cluster = Cluster.safe(3);
    private final HazelcastInstance client = cluster.client();
    private final IMap<Integer, Person> people = hundredPeople("people");

    record AgeDividesBy(int divisor) implements Predicate<Integer, Person> {
        @Override
        public boolean apply(Map.Entry<Integer, Person> entry) {
            return entry.getValue().age() % divisor == 0;
        }
    }

    record OldestFirst() implements Comparator<Map.Entry<Integer, Person>>, Serializable {
        @Override
        public int compare(Map.Entry<Integer, Person> left, Map.Entry<Integer, Person> right) {
            return right.getValue().age() - left.getValue().age();
        }
    }

    static final class CountByHalfCentury implements Aggregator<Map.Entry<Integer, Person>, Map<Integer, Integer>> {
        private static final long serialVersionUID = 1;
        private final TreeMap<Integer, Integer> counts = new TreeMap<>();

        @Override
        public void accumulate(Map.Entry<Integer, Person> entry) {
            counts.merge(entry.getValue().age() / 50, 1, Integer::sum);
        }

        @Override
        @SuppressWarnings("rawtypes")
        public void combine(Aggregator other) {
            ((CountByHalfCentury) other).counts.forEach((half, count) -> counts.merge(half, count, Integer::sum));
        }

        @Override
        public Map<Integer, Integer> aggregate() {
            return counts;
        }
    }

    /** The age divided by the argument, or by ten. */
    public static final class Bracket implements ValueExtractor<Person, String> {
        @Override
        @SuppressWarnings({"rawtypes", "unchecked"})
        public void extract(Person person, String width, ValueCollector collector) {
            collector.addObject(person.age() / (width == null ? 10 : Integer.parseInt(width)));
        }
    }

    /** Each one's age is their key. */
    private IMap<Integer, Person> hundredPeople(String name) {
        IMap<Integer, Person> map = client.getMap(name);
        map.putAll(numbered(100, age -> new Person("p" + age, age)));
        return map;
    }

    private static List<Integer> ages(Collection<Person> people) {
        return people.stream().map(Person::age).toList();
    }

    @Test
    void aCustomPredicateFindsKeysValuesAndEntries() {
        assertEquals(Set.of(0, 40, 80), people.keySet(new AgeDividesBy(40)));
        assertEquals(Set.of(0, 60), Set.copyOf(ages(people.values(new AgeDividesBy(60)))));
        assertEquals(Set.of(Map.entry(0, new Person("p0", 0))), Set.copyOf(people.entrySet(new AgeDividesBy(100))));
    }

    @Test
    void aCustomPredicateCombinesWithStockOnes() {
        assertEquals(Set.of(40, 80),
            people.keySet(Predicates.and(new AgeDividesBy(40), Predicates.greaterThan("age", 0))));
        assertEquals(Set.of(40), people.keySet(Predicates.partitionPredicate(40, new AgeDividesBy(40))));
    }

    @Test
    void aCustomPredicateSeesEveryEntryOfALargeMap() {
        IMap<Integer, String> map = client.getMap("large");
        map.putAll(numbered(12_000, key -> "x".repeat(500)));
        assertEquals(numbered(12_000, key -> key).keySet(), map.keySet(entry -> entry.getValue().length() == 500));
    }

    @Test
    void aCustomPredicateRemoves() {
        IMap<Integer, Person> map = hundredPeople("removed");
        map.removeAll(Predicates.not(new AgeDividesBy(50)));
        assertEquals(Set.of(0, 50), map.keySet());
    }

    @Test
    void aPredicatesExceptionReachesTheCaller() {
        assertThrows(OutOfStock.class, () -> people.keySet(entry -> {
            throw new OutOfStock("no answer");
        }));
    }

    @Test
    void aComparatorOrdersThePages() {
        PagingPredicate<Integer, Person> pages = Predicates.pagingPredicate(new AgeDividesBy(10), new OldestFirst(), 4);
        assertEquals(List.of(90, 80, 70, 60), ages(people.values(pages)));
        pages.nextPage();
        assertEquals(List.of(50, 40, 30, 20), List.copyOf(people.keySet(pages)));
        pages.nextPage();
        assertEquals(List.of(10, 0), ages(people.values(pages)));
        pages.previousPage();
        assertEquals(List.of(50, 40, 30, 20), people.entrySet(pages).stream().map(Map.Entry::getKey).toList());
    }

    @Test
    void aPageCanBeReachedWithoutThoseBeforeIt() {
        PagingPredicate<Integer, Person> pages = Predicates.pagingPredicate(new OldestFirst(), 3);
        pages.setPage(10);
        assertEquals(List.of(69, 68, 67), ages(people.values(pages)));
        pages.setPage(40);
        assertEquals(List.of(), ages(people.values(pages)));
    }

    @Test
    void aggregatorsAndPredicatesMayEachBeCustom() {
        assertEquals(Map.of(0, 50, 1, 50), people.aggregate(new CountByHalfCentury()));
        assertEquals(Map.of(0, 50, 1, 2), people.aggregate(new CountByHalfCentury(), Predicates.lessThan("age", 52)));
        assertEquals(Map.of(), people.aggregate(new CountByHalfCentury(), Predicates.alwaysFalse()));
        assertEquals(120L, people.aggregate(Aggregators.integerSum("age"), new AgeDividesBy(40)));
    }

    @Test
    void projectionsAndPredicatesMayEachBeCustom() {
        assertEquals(Set.of("P0", "P1"),
            Set.copyOf(people.project(entry -> entry.getValue().name().toUpperCase(), Predicates.lessThan("age", 2))));
        assertEquals(Set.of("p0", "p70"),
            Set.copyOf(people.project(Projections.singleAttribute("name"), new AgeDividesBy(70))));
    }

    @Test
    void aListenerHearsOnlyWhatItsPredicateAdmits() throws InterruptedException {
        client.getConfig().addMapConfig(
            new MapConfig("heard").addAttributeConfig(new AttributeConfig("bracket", Bracket.class.getName())));
        IMap<Integer, Person> map = client.getMap("heard");
        BlockingQueue<Integer> byGetter = listen(map, Predicates.greaterThan("years", 96));
        BlockingQueue<Integer> byExtractor = listen(map, Predicates.equal("bracket[2]", 49));
        BlockingQueue<Integer> byClass = listen(map, new AgeDividesBy(49));
        // One key, so that the events have one order.
        for (int age = 1; age < 100; age++) {
            map.setAsync(0, new Person("p", age));
        }
        assertEquals(List.of(97, 98, 99), List.of(byGetter.take(), byGetter.take(), byGetter.take()));
        assertEquals(List.of(98, 99), List.of(byExtractor.take(), byExtractor.take()));
        assertEquals(List.of(49, 98), List.of(byClass.take(), byClass.take()));
    }

    /** The ages in the updates that a predicate admits. */
    private static BlockingQueue<Integer> listen(IMap<Integer, Person> map, Predicate<Integer, Person> predicate) {
        BlockingQueue<Integer> ages = new LinkedBlockingQueue<>();
        EntryUpdatedListener<Integer, Person> listener = event -> ages.add(event.getValue().age());
        map.addEntryListener(listener, predicate, true);
        return ages;
    }

    @Test
    void anExtractorGivesAnAttribute() {
        client.getConfig().addMapConfig(
            new MapConfig("extracted").addAttributeConfig(new AttributeConfig("bracket", Bracket.class.getName())));
        hundredPeople("extracted");
        IMap<Integer, Person> map = cluster.caller().getMap("extracted");
        assertEquals(numbered(10, key -> key).keySet(), map.keySet(Predicates.equal("bracket", 0)));
        assertEquals(Set.of(6, 7), map.keySet(Predicates.equal("bracket[2]", 3)));
        assertEquals(Set.of(98, 99), map.keySet(Predicates.sql("bracket = 9 AND age > 97")));
        assertEquals(9, map.<Integer>aggregate(Aggregators.integerMax("bracket")));
    }
}
