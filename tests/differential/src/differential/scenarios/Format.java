package differential.scenarios;

import static differential.scenarios.Attribute.Type.BOOLEAN;
import static differential.scenarios.Attribute.Type.DOUBLE;
import static differential.scenarios.Attribute.Type.INT;
import static differential.scenarios.Attribute.Type.LONG;
import static differential.scenarios.Attribute.Type.STRING;

import differential.Dice;
import java.util.List;
import java.util.Locale;
import java.util.function.Function;

/** How the values of a queried map are serialized. */
enum Format {
    PLAIN, JSON, COMPACT, PORTABLE;

    /** The values of one map, and what can be asked about them. */
    record Model(Function<Dice, Object> values, List<Attribute> attributes) {}

    private static final Attribute KEY = new Attribute("__key", INT);

    Model model(Dice dice) {
        return switch (this) {
            case PLAIN -> plain(dice.pick(INT, LONG, DOUBLE, STRING, STRING));
            case JSON -> people(each -> Person.sample(each).toJson(each.flip()));
            case COMPACT -> people(each -> Person.sample(each).toCompact());
            case PORTABLE -> people(each -> Person.sample(each).toPortable());
        };
    }

    private static Model plain(Attribute.Type type) {
        Attribute value = new Attribute("this", type);
        return new Model(type::sample, List.of(KEY, value, value, value));
    }

    private static Model people(Function<Dice, Object> values) {
        return new Model(values, List.of(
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
                new Attribute("offices[any].city", STRING)));
    }

    @Override
    public String toString() {
        return name().toLowerCase(Locale.ROOT);
    }
}
