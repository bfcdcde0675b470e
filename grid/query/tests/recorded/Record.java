import static com.hazelcast.aggregation.Aggregators.bigDecimalAvg;
import static com.hazelcast.aggregation.Aggregators.bigDecimalSum;
import static com.hazelcast.aggregation.Aggregators.bigIntegerAvg;
import static com.hazelcast.aggregation.Aggregators.bigIntegerSum;
import static com.hazelcast.aggregation.Aggregators.comparableMax;
import static com.hazelcast.aggregation.Aggregators.comparableMin;
import static com.hazelcast.aggregation.Aggregators.count;
import static com.hazelcast.aggregation.Aggregators.distinct;
import static com.hazelcast.aggregation.Aggregators.doubleAvg;
import static com.hazelcast.aggregation.Aggregators.doubleSum;
import static com.hazelcast.aggregation.Aggregators.fixedPointSum;
import static com.hazelcast.aggregation.Aggregators.floatingPointSum;
import static com.hazelcast.aggregation.Aggregators.integerAvg;
import static com.hazelcast.aggregation.Aggregators.integerSum;
import static com.hazelcast.aggregation.Aggregators.longAvg;
import static com.hazelcast.aggregation.Aggregators.longSum;
import static com.hazelcast.aggregation.Aggregators.maxBy;
import static com.hazelcast.aggregation.Aggregators.minBy;
import static com.hazelcast.aggregation.Aggregators.numberAvg;
import static com.hazelcast.query.Predicates.alwaysFalse;
import static com.hazelcast.query.Predicates.alwaysTrue;
import static com.hazelcast.query.Predicates.and;
import static com.hazelcast.query.Predicates.between;
import static com.hazelcast.query.Predicates.equal;
import static com.hazelcast.query.Predicates.greaterEqual;
import static com.hazelcast.query.Predicates.greaterThan;
import static com.hazelcast.query.Predicates.ilike;
import static com.hazelcast.query.Predicates.in;
import static com.hazelcast.query.Predicates.instanceOf;
import static com.hazelcast.query.Predicates.lessEqual;
import static com.hazelcast.query.Predicates.lessThan;
import static com.hazelcast.query.Predicates.like;
import static com.hazelcast.query.Predicates.not;
import static com.hazelcast.query.Predicates.notEqual;
import static com.hazelcast.query.Predicates.or;
import static com.hazelcast.query.Predicates.regex;
import static com.hazelcast.query.Predicates.sql;

import com.hazelcast.aggregation.Aggregator;
import com.hazelcast.core.HazelcastJsonValue;
import com.hazelcast.internal.serialization.Data;
import com.hazelcast.internal.serialization.InternalSerializationService;
import com.hazelcast.internal.serialization.impl.DefaultSerializationServiceBuilder;
import com.hazelcast.internal.serialization.impl.compact.Schema;
import com.hazelcast.internal.serialization.impl.compact.SchemaService;
import com.hazelcast.internal.util.IterationType;
import com.hazelcast.internal.util.SortingUtil;
import com.hazelcast.map.impl.LazyMapEntry;
import com.hazelcast.nio.serialization.ClassDefinitionBuilder;
import com.hazelcast.nio.serialization.genericrecord.GenericRecord;
import com.hazelcast.nio.serialization.genericrecord.GenericRecordBuilder;
import com.hazelcast.projection.Projection;
import com.hazelcast.projection.Projections;
import com.hazelcast.query.Predicate;
import com.hazelcast.query.impl.getters.Extractors;
import com.hazelcast.query.impl.predicates.FlatteningVisitor;
import com.hazelcast.query.impl.predicates.VisitablePredicate;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.time.LocalDate;
import java.time.LocalTime;
import java.time.OffsetDateTime;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * Records what Hazelcast's own classes make of some entries and queries. It starts no member.
 *
 * <pre>java -cp hazelcast-5.7.0.jar Record.java > hazelcast.tsv</pre>
 */
@SuppressWarnings({"rawtypes", "removal", "unchecked"})
public class Record {
    static final InternalSerializationService SERIALIZER =
            new DefaultSerializationServiceBuilder().setSchemaService(new Schemas()).build();
    static final Extractors EXTRACTORS = Extractors.newBuilder(SERIALIZER).build();
    static final List<Data[]> ROWS = new ArrayList<>();

    static final UUID ID = UUID.fromString("f81d4fae-7dec-11d0-a765-00a0c91e6bf6");
    static final LocalDate DAY = LocalDate.of(2024, 2, 29);
    static final LocalTime NOON = LocalTime.of(12, 0, 5, 7_000_000);
    static final OffsetDateTime OSLO = OffsetDateTime.of(DAY, NOON, ZoneOffset.ofHours(1));

    public static void main(String[] arguments) {
        plain();
        patterns();
        numbers();
        json();
        records(false);
        records(true);
    }

    static void plain() {
        table("moments", DAY, NOON, DAY.atTime(NOON), OSLO, OSLO.toString(), DAY.withYear(-1));
        compare(DAY, NOON, OSLO, "2024-03-01", "12:00:05.007", "2024-02-29T12:00", "2024-02-29T11:00:05.007Z", true,
                1_709_208_005_007L, 0.5);
        aggregates(distinct());
        table("plain", true, (byte) 1, (short) -1, 1, 1L << 53, (1L << 53) + 1, 0.1f, 1.0, -0.0, Double.NaN, '1', "1",
                "1.0", "1.0E10", "true", "\uE000", "\uD83D\uDE00", BigInteger.ONE, new BigDecimal("0.1"), ID,
                new int[] {1});
        compare(true, 0, 1L, (1L << 53) + 1, 0.1f, 0.1, 1.0, 1e10, 0x1p53, Double.NaN, '1', "1", "0.1", " 1e0d", "TRUE",
                "x", "\uFFFF", BigInteger.ONE, new BigDecimal("0.1"), ID, ID.toString(), new UUID(1, 1), DAY);
        filters(equal("this", null), notEqual("this", 1), greaterEqual("this", 1), between("this", 0, 1.5),
                in("this", 1, 0.1, "-1", null), like("this", "1%"), equal("size", 1), lessEqual("__key", 3));
        filters(alwaysTrue(), alwaysFalse(), instanceOf(Number.class), instanceOf(String.class),
                instanceOf(int[].class));
        aggregates(count(), comparableMax());
        projections(Projections.singleAttribute("this"), Projections.multiAttribute("__key", "this"));
    }

    static void patterns() {
        table("patterns", "", "abc", "ABC", "a.c", "a%c", "a_c", "a\\c", "a\nc", "a\rc", "\u00e5bc", "\u00c5BC", "12",
                "\u0663", "it's", "a <b>", "abc");
        for (String pattern : new String[] {"", "%", "a%", "%c", "a_c", "a\\%c", "a\\_c", "a\\c", "a.c", "\u00e5%"}) {
            filters(like("this", pattern), ilike("this", pattern));
        }
        for (String pattern : new String[] {"a.c", "b", "a|abc", "\\d+", "\\w+", "[\\W\\d]+", "\\Qa.c\\E", "(?i)abc",
                "\\p{Upper}+", "\\p{L}+", "a\\s\\<b\\>", "[a-c&&[^b]].c", "("}) {
            filters(regex("this", pattern));
        }
        texts("this = 'it''s'", "this = ''", "this in ('a.c', abc,'a <b>')", "this not like 'a%'", "this ILIKE A_C");
        aggregates(comparableMin(), comparableMax(), distinct());
        order();
    }

    static void numbers() {
        table("numbers", 3, 1L, (short) 2, 7.0, 1.0f, (byte) -4);
        Aggregator[] all = {integerSum(), integerAvg(), longSum(), longAvg(), doubleSum(), doubleAvg(), fixedPointSum(),
                floatingPointSum(), numberAvg(), bigDecimalSum(), bigDecimalAvg(), bigIntegerSum(), bigIntegerAvg(),
                count(), comparableMin(), comparableMax(), minBy("this"), maxBy("this")};
        aggregates(all);
        table("fractions", 2.5, -1.75f, 1L << 40);
        aggregates(all);
        table("decimals", new BigDecimal("1.50"), new BigDecimal("-200"), new BigDecimal("0.7"), new BigDecimal("1e3"));
        aggregates(all);
        order();
        table("big integers", BigInteger.TEN.pow(30), BigInteger.valueOf(-129));
        aggregates(all);
        table("nothing");
        aggregates(all);
    }

    static void json() {
        table("json", Stream.of(
                "{'name':'Ada','age':36,'active':true,'home':{'city':'Oslo'},'tags':['a','b'],"
                        + "'cars':[{'hp':90},{'hp':7}]}",
                " { 'x' : {'age':[1,'}\\'']} , 'n\\u0061me' : 'B\\u00f8\\n' , 'age' : 17.5 ,"
                        + " 'tags' : [ ] , 'cars':[{}] }",
                "{'name':null,'age':-2e1,'active':false,'home':null,'tags':['b',null,['a']],'cars':[3,{'hp':null}]}",
                "{'name':{'first':'Cy'},'age':40,'home':'Oslo','tags':'a'}", "{'age':36}", "{'age':1,'name':")
                .map(text -> new HazelcastJsonValue(text.replace('\'', '"'))).toArray());
        common();
        texts("name = 'B\u00f8\n'", "tags = a", "home != 1", "name.first = Cy", "age=36 AND NOT active OR name=Ada",
                "(age<0 or age>=40)and not(name like 'A%')", "age NOT BETWEEN 1 AND 36", "age not in (1,36)",
                "age <> 36", "age == 36", "%age = 36", "active", "not active", "this.age > 17");
        aggregates(count("name"), count("tags[any]"), distinct("name"), floatingPointSum("age"), maxBy("age"));
        projections(Projections.multiAttribute("home.city", "tags[0]", "active"), Projections.identity());
    }

    static void records(boolean portable) {
        var part = new ClassDefinitionBuilder(1, 2).addStringField("city").addIntField("hp").build();
        var whole = new ClassDefinitionBuilder(1, 1).addStringField("name").addIntField("age").addBooleanField("active")
                .addBooleanField("b").addLongField("long").addByteField("byte").addFloatField("a.b")
                .addDecimalField("price").addTimestampWithTimezoneField("seen").addPortableField("home", part)
                .addStringArrayField("tags").addPortableArrayField("cars", part).addShortArrayField("shorts")
                .addBooleanArrayField("bits").addDateArrayField("days").build();
        java.util.function.BiFunction<String, Integer, GenericRecord> parts = (city, hp) ->
                (portable ? GenericRecordBuilder.portable(part) : GenericRecordBuilder.compact("Part"))
                        .setString("city", city).setInt32("hp", hp).build();
        Object[] values = new Object[3];
        for (int i = 0; i < 3; i++) {
            GenericRecord[] cars = {parts.apply(null, 90), parts.apply("Rome", 7)};
            var record = (portable ? GenericRecordBuilder.portable(whole) : GenericRecordBuilder.compact("Person"))
                    .setString("name", new String[] {"Ada", "B".repeat(portable ? 1 : 200), null}[i])
                    .setInt32("age", 36 - 19 * i).setBoolean("active", i == 0).setBoolean("b", i == 1)
                    .setInt64("long", -i).setInt8("byte", (byte) i).setFloat32("a.b", i)
                    .setDecimal("price", i == 2 ? null : BigDecimal.valueOf(i, 2))
                    .setTimestampWithTimezone("seen", i == 2 ? null : OSLO.plusDays(i))
                    .setGenericRecord("home", i == 2 ? null : parts.apply(i == 0 ? "Oslo" : null, i))
                    .setArrayOfString("tags", new String[][] {{"a", "b"}, {}, {"b", null}}[i])
                    .setArrayOfGenericRecord("cars", i == 2 ? null : Arrays.copyOf(cars, 2 - 2 * i))
                    .setArrayOfInt16("shorts", new short[][] {{1, -2}, {}, null}[i])
                    .setArrayOfBoolean("bits", Arrays.copyOf(new boolean[] {false, true}, 9 * i))
                    .setArrayOfDate("days", new LocalDate[][] {{DAY, DAY.plusDays(1)}, {}, null}[i]);
            values[i] = (portable ? record : record.setNullableInt32("maybe", i == 0 ? null : i)
                    .setArrayOfNullableFloat64("maybes", new Double[] {null, 0.5 * i})).build();
        }
        table(portable ? "portable" : "compact", values);
        common();
        texts("b", "long < 0", "byte = 2", "a.b = 1", "price = 0.01", "seen > '2024-02-29T12:00Z'", "shorts[any] = -2",
                "shorts[1] < 0", "bits[any]", "bits[8] = false", "days[any] = '2024-03-01'", "maybe = null",
                "maybes[any] > 0.5", "tags = a", "home = 1", "this = 1", "age.x = 1", "age[0] = 1");
        aggregates(count("tags[any]"), count("home.city"), count("name"), longSum("shorts[any]"),
                bigDecimalSum("price"), comparableMax("seen"), distinct("cars[any].city"), minBy("age"),
                integerSum("age"));
        for (String path : new String[] {"home", "cars", "tags", "shorts", "bits", "days", "seen", "price"}) {
            projections(Projections.singleAttribute(path));
        }
        projections(Projections.multiAttribute("byte", "home", "a.b"), Projections.identity());
    }

    static void common() {
        filters(equal("name", "Ada"), equal("name", null), notEqual("name", "Ada"), greaterThan("age", 17),
                not(lessThan("name", "B")), not(and(lessThan("name", "B"), like("name", "A%"))), between("age", 17, 36),
                not(between("name", "A", "B")), in("age", 36L, "17.5"), equal("nothing", null), equal("age", "x"),
                equal("home.city", "Oslo"), equal("home.city", null), equal("tags[any]", "a"), equal("tags[any]", null),
                notEqual("tags[any]", "a"), equal("tags[1]", "b"), equal("tags[9]", null), lessThan("cars[any].hp", 8),
                equal("cars[any].hp", null), equal("cars[0].hp", 90), or(), and(),
                or(equal("__key", 1), alwaysFalse()));
        aggregates(count(), count("cars[any].hp"), comparableMax("cars[any].hp"), comparableMin("name"));
    }

    static void table(String name, Object... values) {
        List<Data> stored = Stream.of(values).map(value -> (Data) SERIALIZER.toData(value)).toList();
        line("table", name);
        ROWS.clear();
        for (Data value : stored) {
            ROWS.add(new Data[] {SERIALIZER.toData(ROWS.size()), value});
            line("row", hex(ROWS.size() - 1), hex(value));
        }
    }

    static List<LazyMapEntry> entries() {
        return ROWS.stream().map(row -> new LazyMapEntry(row[0], row[1], SERIALIZER, EXTRACTORS)).toList();
    }

    static void compare(Comparable... literals) {
        Stream.of(literals).forEach(literal -> filters(equal("this", literal), lessThan("this", literal)));
    }

    static void texts(String... texts) {
        Stream.of(texts).forEach(text -> filters(sql(text)));
    }

    /** For a listener and then for a query, a letter for each row: true, false or error. */
    static void filters(Predicate... predicates) {
        for (Predicate predicate : predicates) {
            String[] answers = {"", ""};
            for (int query = 0; query < 2; query++) {
                for (var entry : entries()) {
                    // A copy, since a predicate keeps the type of the first value that it meets.
                    Predicate copy = copy(predicate);
                    Predicate used = query == 1 && copy instanceof VisitablePredicate visitable
                            ? visitable.accept(new FlatteningVisitor(), null) : copy;
                    answers[query] += attempt(() -> used.apply(entry) ? "T" : "f").charAt(0);
                }
            }
            line("filter", hex(predicate), answers[0], answers[1]);
        }
    }

    static void aggregates(Aggregator... aggregators) {
        for (Aggregator aggregator : aggregators) {
            line("aggregate", hex(aggregator), attempt(() -> {
                Aggregator copy = copy(aggregator);
                entries().forEach(copy::accumulate);
                return hex(copy.aggregate());
            }));
        }
    }

    static void projections(Projection... projections) {
        for (Projection projection : projections) {
            var results = entries().stream().map(entry -> attempt(() -> hex(projection.transform(entry))));
            line("project", hex(projection), results.collect(Collectors.joining(" ")));
        }
    }

    /** The keys, in the order in which values are paged. */
    static void order() {
        var sorted = entries().stream().sorted(SortingUtil.newComparator(null, IterationType.VALUE));
        line("order", sorted.map(entry -> entry.getKey().toString()).collect(Collectors.joining(" ")));
    }

    static <T> T copy(T object) {
        return SERIALIZER.toObject(SERIALIZER.toData(object));
    }

    static String attempt(Callable<String> action) {
        try {
            return action.call();
        } catch (Exception failure) {
            return "!";
        }
    }

    /** From the type id on. */
    static String hex(Object object) {
        Data data = SERIALIZER.toData(object);
        return data == null ? "null" : HexFormat.of().formatHex(data.toByteArray()).substring(8);
    }

    static void line(String... columns) {
        System.out.println(String.join("\t", columns));
    }

    static class Schemas implements SchemaService {
        final Map<Long, Schema> known = new HashMap<>();

        public Schema get(long id) {
            return known.get(id);
        }

        public void put(Schema schema) {
            if (known.put(schema.getSchemaId(), schema) == null) {
                var fields = schema.getFields().stream().map(it -> it.getFieldName() + ":" + it.getKind().getId());
                line("schema", schema.getTypeName(), fields.collect(Collectors.joining(" ")));
            }
        }

        public void putLocal(Schema schema) {
            put(schema);
        }
    }
}
