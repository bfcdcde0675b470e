package differential.scenarios;

import differential.Deliberate;
import differential.Dice;
import java.math.BigDecimal;
import java.time.LocalDate;
import java.util.Date;

/** Something in an entry that a query can name. */
record Attribute(String path, Type type) {
    /** A type, with few enough values that predicates often match. Fractions are quarters, so sums are exact. */
    enum Type {
        INT, LONG, DOUBLE, BOOLEAN, STRING, DECIMAL, DATE, DAY, RANK;

        Comparable<?> sample(Dice dice) {
            return switch (this) {
                case INT -> Integer.valueOf(dice.between(-2, 6));
                case LONG -> Long.valueOf(dice.oneIn(6) ? (1L << 40) + dice.below(2) : dice.between(-2, 4));
                case DOUBLE -> Double.valueOf(dice.between(-4, 10) / 4.0);
                case BOOLEAN -> Boolean.valueOf(dice.flip());
                case STRING -> dice.pick(
                        "ada", "Ada", "adam", "bob", "a_a", "a.a", "a-b", "50%", "o'k", "émile", "İzmir", "7", "");
                case DECIMAL -> Deliberate.decimal(dice.between(-4, 10) / 4.0);
                case DATE -> new Date(dice.between(-2, 4) * 1_000_000_000_000L);
                case DAY -> LocalDate.of(1969 + dice.below(3), dice.pick(1, 12), 31);
                case RANK -> dice.pick(Employee.Rank.values());
            };
        }

        /** A value at the end of the type's range, or one that equality treats in a way of its own. */
        Comparable<?> extreme(Dice dice) {
            return switch (this) {
                case INT -> dice.pick(Integer.MIN_VALUE, Integer.MAX_VALUE);
                case LONG -> dice.pick(Long.MIN_VALUE, 1L << 32, Long.MAX_VALUE);
                case DOUBLE -> dice.pick(Double.NaN, -0.0, Double.MIN_VALUE, Double.MAX_VALUE, -1 / 0.0, 1 / 0.0);
                case STRING -> dice.pick("\0", "\uffff", "\ud83c\udf30", "a".repeat(300));
                case DECIMAL -> new BigDecimal(dice.pick("1E+40", "-1E-40"));
                case DATE -> new Date(dice.pick(Long.MIN_VALUE, Long.MAX_VALUE));
                case DAY -> dice.pick(LocalDate.MIN, LocalDate.MAX);
                case BOOLEAN, RANK -> sample(dice);
            };
        }

        boolean isNumber() {
            return this == INT || this == LONG || this == DOUBLE;
        }
    }

    boolean isTopLevel() {
        return !path.contains(".") && !path.contains("[");
    }

    /** Whether the path stands for every item of an array. */
    boolean isMany() {
        return path.contains("[any]");
    }
}
