package interop;

import static com.hazelcast.query.Predicates.alwaysFalse;
import static com.hazelcast.query.Predicates.alwaysTrue;
import static com.hazelcast.query.Predicates.and;
import static com.hazelcast.query.Predicates.between;
import static com.hazelcast.query.Predicates.equal;
import static com.hazelcast.query.Predicates.greaterEqual;
import static com.hazelcast.query.Predicates.greaterThan;
import static com.hazelcast.query.Predicates.ilike;
import static com.hazelcast.query.Predicates.in;
import static com.hazelcast.query.Predicates.lessEqual;
import static com.hazelcast.query.Predicates.lessThan;
import static com.hazelcast.query.Predicates.like;
import static com.hazelcast.query.Predicates.not;
import static com.hazelcast.query.Predicates.notEqual;
import static com.hazelcast.query.Predicates.or;
import static com.hazelcast.query.Predicates.pagingPredicate;
import static com.hazelcast.query.Predicates.regex;
import static com.hazelcast.query.Predicates.sql;
import static interop.Harness.connect;
import static interop.Harness.range;
import static interop.Harness.scenario;
import static interop.Person.PEOPLE;
import static org.assertj.core.api.Assertions.assertThat;

import com.hazelcast.aggregation.Aggregators;
import com.hazelcast.config.IndexType;
import com.hazelcast.map.IMap;
import com.hazelcast.nio.serialization.Portable;
import com.hazelcast.projection.Projections;
import com.hazelcast.query.PagingPredicate;
import com.hazelcast.query.Predicate;
import com.hazelcast.query.Predicates;
import interop.Harness.Body;
import java.math.BigDecimal;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** Predicates, paging, aggregators, projections and indexes, over each format of value. */
final class Queries {
    private static final Predicate<String, Object> LONDON = equal("city", "London");

    private enum Format {
        JSON, Compact, Portable;

        Object encode(Person person) {
            return switch (this) {
                case JSON -> person.toJson();
                case Compact -> person;
                case Portable -> new PortablePerson(person);
            };
        }
    }

    private record People(IMap<String, Object> map, Format format) {
        void put(Person person) {
            map.set(person.name(), format.encode(person));
        }

        void finds(Predicate<String, Object> predicate, String... names) {
            assertThat(map.keySet(predicate)).as("%s", predicate).containsExactlyInAnyOrder(names);
        }
    }

    private Queries() {}

    static void run() {
        predicates();
        paging();
        aggregations();
        projections();
        indexes();
    }

    private static void onPeople(String structure, String title, Body<People> body) {
        for (Format format : Format.values()) {
            scenario(structure, title + " (" + format + ")", s -> {
                People people = new People(s.client().getMap(s.name()), format);
                PEOPLE.forEach(people::put);
                body.run(people);
            });
        }
    }

    private static void onNumbers(String structure, String title, Body<IMap<String, Integer>> body) {
        scenario(structure, title, s -> {
            IMap<String, Integer> numbers = s.client().getMap(s.name());
            range(0, 50).forEach(number -> numbers.set("n" + number, number));
            body.run(numbers);
        });
    }

    private static void predicates() {
        onNumbers("Query", "plain values", numbers -> {
            assertThat(numbers.values(between("this", 3, 5))).containsExactlyInAnyOrder(3, 4, 5);
            assertThat(numbers.entrySet(equal("__key", "n7"))).containsExactly(Map.entry("n7", 7));
            assertThat(numbers.values(sql("this > 47 OR __key = 'n0'"))).containsExactlyInAnyOrder(0, 48, 49);
            numbers.removeAll(greaterEqual("this", 2));
            assertThat(numbers.keySet(alwaysTrue())).containsExactlyInAnyOrder("n0", "n1");
        });
        onPeople("Query", "predicates", people -> {
            people.finds(LONDON, "ada", "alan");
            people.finds(notEqual("city", "London"), "edsger", "grace", "tony");
            people.finds(greaterThan("age", 72L), "grace");
            people.finds(lessEqual("height", 1.5), "ada", "grace", "tony");
            people.finds(between("age", 36, 72), "ada", "alan", "edsger");
            people.finds(in("age", 26, 85, 99), "grace", "tony");
            people.finds(like("name", "a_a%"), "ada", "alan");
            people.finds(ilike("city", "%FORD"), "tony");
            people.finds(regex("name", ".*g.*e.*"), "edsger", "grace");
            people.finds(and(LONDON, lessThan("age", 40)), "ada");
            people.finds(or(not(LONDON), alwaysFalse()), "edsger", "grace", "tony");
            assertThat(people.map().values(equal("age", 36))).containsExactly(people.format().encode(PEOPLE.get(0)));
        });
        onPeople("Query", "text predicates", people -> {
            people.finds(sql("city = 'London' AND age >= 40"), "alan");
            people.finds(sql("age BETWEEN 20 AND 36 OR name LIKE 'g%'"), "ada", "grace", "tony");
        });
        onPeople("Query", "the predicate builder", people -> {
            var entry = Predicates.newPredicateBuilder().getEntryObject();
            var young = entry.get("city").equal("London").and(entry.get("age").lessThan(40));
            people.finds(and(young), "ada");
            @SuppressWarnings("unchecked")
            Predicate<String, Object> bare = young;
            people.finds(bare, "ada");
        });
        onNumbers("Query", "one partition", numbers ->
                assertThat(numbers.keySet(Predicates.partitionPredicate("n7", between("this", 5, 9))))
                        .containsExactly("n7"));
        scenario("Query", "a new client fetches the Compact schema", s -> {
            s.client().getMap(s.name()).set("ada", PEOPLE.get(0));
            assertThat(connect().getMap(s.name()).get("ada")).isEqualTo(PEOPLE.get(0));
        });
    }

    private static void paging() {
        onNumbers("Query", "paging", numbers -> {
            PagingPredicate<String, Integer> paging = pagingPredicate(lessThan("this", 10), 4);
            for (List<Integer> page : List.of(range(0, 4), range(4, 8), range(8, 10), List.<Integer>of())) {
                assertThat(numbers.values(paging)).containsExactlyElementsOf(page);
                paging.nextPage();
            }
        });
        onPeople("Query", "paging by key", people -> {
            PagingPredicate<String, Object> paging = pagingPredicate(greaterThan("age", 30), 3);
            assertThat(people.map().keySet(paging)).containsExactly("ada", "alan", "edsger");
            paging.nextPage();
            assertThat(people.map().keySet(paging)).containsExactly("grace");
        });
    }

    private static void aggregations() {
        onNumbers("Aggregation", "plain values", numbers -> {
            assertThat(numbers.aggregate(Aggregators.integerSum())).isEqualTo(1225);
            assertThat(numbers.aggregate(Aggregators.integerAvg())).isEqualTo(24.5);
            assertThat(numbers.aggregate(Aggregators.integerMax(), lessThan("this", 10))).isEqualTo(9);
        });
        scenario("Aggregation", "decimals", s -> {
            IMap<String, BigDecimal> prices = s.client().getMap(s.name());
            prices.putAll(Map.of("nuts", new BigDecimal("0.10"), "bolts", new BigDecimal("0.2")));
            assertThat(prices.aggregate(Aggregators.bigDecimalSum())).isEqualTo("0.30");
        });
        onPeople("Aggregation", "attributes", people -> {
            IMap<String, Object> map = people.map();
            assertThat(map.aggregate(Aggregators.count(), LONDON)).isEqualTo(2);
            assertThat(map.aggregate(Aggregators.fixedPointSum("age"))).isEqualTo(260);
            assertThat(map.aggregate(Aggregators.numberAvg("age"))).isEqualTo(52);
            assertThat(map.aggregate(Aggregators.doubleSum("height"))).isEqualTo(8);
            assertThat(map.<String>aggregate(Aggregators.comparableMin("name"))).isEqualTo("ada");
            Map.Entry<String, Object> eldest = map.aggregate(Aggregators.maxBy("age"));
            assertThat(eldest.getKey()).isEqualTo("grace");
            Set<String> cities = map.aggregate(Aggregators.distinct("city"));
            assertThat(cities).containsExactlyInAnyOrder("London", "Nuenen", "Arlington", "Oxford");
        });
    }

    private static void projections() {
        onPeople("Projection", "attributes", people -> {
            assertThat(people.map().<Number>project(Projections.singleAttribute("age")))
                    .map(Number::intValue)
                    .containsExactlyInAnyOrder(26, 36, 41, 72, 85);
            assertThat(people.map().project(Projections.multiAttribute("name", "height"), LONDON))
                    .containsExactlyInAnyOrder(new Object[] {"ada", 1.5}, new Object[] {"alan", 1.75});
        });
    }

    private static void indexes() {
        for (IndexType type : IndexType.values()) {
            onPeople("Index", "answers of a " + type + " index follow writes", people -> {
                people.map().addIndex(type, "city");
                people.map().addIndex(type, "age");
                people.finds(LONDON, "ada", "alan");
                people.put(new Person("tony", 50, "London", 1.5));
                people.map().delete("ada");
                people.finds(LONDON, "alan", "tony");
                people.finds(between("age", 20, 50), "alan", "tony");
            });
        }
        onPeople("Index", "a composite index", people -> {
            people.map().addIndex(IndexType.SORTED, "city", "age");
            people.finds(and(LONDON, greaterThan("age", 36)), "alan");
        });
    }
}
