package differential.scenarios;

import static differential.scenarios.Attribute.Type.BOOLEAN;
import static differential.scenarios.Attribute.Type.DATE;
import static differential.scenarios.Attribute.Type.DAY;
import static differential.scenarios.Attribute.Type.DECIMAL;
import static differential.scenarios.Attribute.Type.DOUBLE;
import static differential.scenarios.Attribute.Type.INT;
import static differential.scenarios.Attribute.Type.LONG;
import static differential.scenarios.Attribute.Type.RANK;
import static differential.scenarios.Attribute.Type.STRING;

import differential.Dice;
import java.util.List;
import java.util.Locale;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.stream.Stream;

/** How the values of a queried map are serialized. {@code EXTREME} ones are plain, and often at the end of a range. */
enum Format {
    PLAIN, EXTREME, JSON, COMPACT, PORTABLE, SERIALIZABLE;

    /** The values of one map, and what can be asked about them. */
    record Model(Function<Dice, Object> values, List<Attribute> attributes) {}

    private static final Attribute KEY = new Attribute("__key", INT);

    Model model(Dice dice) {
        return switch (this) {
            case PLAIN -> plain(dice.pick(INT, LONG, DOUBLE, STRING, STRING), Attribute.Type::sample);
            case EXTREME -> plain(dice.pick(INT, LONG, DOUBLE, STRING, DECIMAL, DATE, DAY),
                    (type, each) -> each.flip() ? type.extreme(each) : type.sample(each));
            case JSON -> people(each -> Person.sample(each).toJson(each.flip()));
            case COMPACT -> people(each -> Person.sample(each).toCompact());
            case PORTABLE -> people(each -> Person.sample(each).toPortable());
            case SERIALIZABLE -> people(each -> new Employee(Person.sample(each), each),
                    new Attribute("grades[any]", INT),
                    new Attribute("offices[0].floor", INT),
                    new Attribute("rank", RANK),
                    new Attribute("salary", DECIMAL),
                    new Attribute("hired", DATE),
                    new Attribute("born", DAY));
        };
    }

    private static Model plain(Attribute.Type type, BiFunction<Attribute.Type, Dice, Object> values) {
        Attribute value = new Attribute("this", type);
        return new Model(each -> values.apply(type, each), List.of(KEY, value, value, value));
    }

    private static Model people(Function<Dice, Object> values, Attribute... more) {
        Stream<Attribute> common = Stream.of(
                KEY,
                new Attribute("name", STRING),
                new Attribute("age", INT),
                new Attribute("visits", LONG),
                new Attribute("score", DOUBLE),
                new Attribute("active", BOOLEAN),
                new Attribute("home.city", STRING),
                new Attribute("home.floor", INT),
                new Attribute("marks[0]", INT),
                new Attribute("marks[any]", INT),
                new Attribute("offices[any].city", STRING));
        return new Model(values, Stream.concat(common, Stream.of(more)).toList());
    }

    @Override
    public String toString() {
        return name().toLowerCase(Locale.ROOT);
    }
}
