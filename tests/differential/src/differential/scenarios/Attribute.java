package differential.scenarios;

import differential.Dice;

/** Something in an entry that a query can name. */
record Attribute(String path, Type type) {
    /** A type, with few enough values that predicates often match. Fractions are quarters, so sums are exact. */
    enum Type {
        INT, LONG, DOUBLE, BOOLEAN, STRING;

        Comparable<?> sample(Dice dice) {
            return switch (this) {
                case INT -> Integer.valueOf(dice.between(-2, 6));
                case LONG -> Long.valueOf(dice.oneIn(6) ? (1L << 40) + dice.below(2) : dice.between(-2, 4));
                case DOUBLE -> Double.valueOf(dice.between(-4, 10) / 4.0);
                case BOOLEAN -> Boolean.valueOf(dice.flip());
                case STRING -> dice.pick("ada", "Ada", "adam", "bob", "a_a", "a.a", "50%", "o'k", "émile", "7", "");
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
