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

import com.hazelcast.query.Predicate;
import com.hazelcast.query.Predicates;
import differential.Dice;
import java.util.List;

/** Random predicates over some attributes, as objects and as SQL text. */
record Conditions(Dice dice, List<Attribute> attributes) {
    private static final int DEPTH = 2;

    Predicate<Integer, Object> any() {
        return dice.oneIn(4) ? Predicates.sql(text(DEPTH)) : tree(DEPTH);
    }

    /**
     * A predicate that is wrong or unusual. It stands alone, because inside another it would be
     * evaluated or not as the optimizer pleases.
     */
    Predicate<Integer, Object> odd() {
        Attribute attribute = dice.among(attributes);
        String path = attribute.path();
        return switch (dice.below(14)) {
            case 0 -> Predicates.equal("missing", 1);
            // Another type would give a decimal another scale: see `Deliberate.decimal`.
            case 1 -> Predicates.equal(path, attribute.type() == DECIMAL ? "a" : ofAnyType());
            case 2 -> Predicates.greaterThan(path, ofAnyType());
            case 3 -> Predicates.equal(path, attribute.type().sample(dice).toString());
            case 4 -> Predicates.like(path, "1%");
            case 5 -> Predicates.in(path, null, attribute.type().sample(dice));
            case 6 -> Predicates.equal(path, extreme(attribute));
            case 7 -> Predicates.lessThan(path, extreme(attribute));
            case 8 -> Predicates.greaterEqual(path, extreme(attribute));
            case 9 -> Predicates.between(path, extreme(attribute), extreme(attribute));
            case 10 -> dice.pick(Predicates.in(path), Predicates.and(), Predicates.or());
            case 11 -> Predicates.equal(path.replaceAll("\\[.*]", dice.pick("[3]", "[-1]", "[2147483647]")), null);
            case 12 -> dice.flip()
                    ? Predicates.like(path, dice.pick("", "%%", "\\", "[", "_".repeat(300)))
                    : Predicates.regex(path, dice.pick("", "a{0}", "(", "a*+a", "(?i)ADA"));
            default -> Predicates.instanceOf(dice.<Class<?>>pick(String.class, Integer.class, Number.class));
        };
    }

    private Predicate<Integer, Object> tree(int depth) {
        return switch (depth == 0 ? -1 : dice.below(8)) {
            case 0, 1 -> Predicates.and(branches(depth));
            case 2 -> Predicates.or(branches(depth));
            case 3 -> Predicates.not(tree(depth - 1));
            default -> leaf(dice.among(attributes));
        };
    }

    private Predicate<?, ?>[] branches(int depth) {
        return dice.several(1, 3, () -> tree(depth - 1)).toArray(Predicate<?, ?>[]::new);
    }

    private Predicate<Integer, Object> leaf(Attribute attribute) {
        String path = attribute.path();
        // To order an enum takes its class, so only `odd` asks for that.
        return switch (attribute.type() == RANK
                ? dice.pick(0, 1, 2, 9)
                : dice.below(attribute.type() == STRING ? 15 : 11)) {
            case 0, 1 -> Predicates.equal(path, dice.oneIn(8) ? null : operand(attribute));
            case 2 -> Predicates.notEqual(path, dice.oneIn(8) ? null : operand(attribute));
            case 3 -> Predicates.lessThan(path, operand(attribute));
            case 4 -> Predicates.lessEqual(path, operand(attribute));
            case 5 -> Predicates.greaterThan(path, operand(attribute));
            case 6 -> Predicates.greaterEqual(path, operand(attribute));
            case 7, 8 -> Predicates.between(path, operand(attribute), operand(attribute));
            case 9 -> Predicates.in(path, dice.several(1, 4, () -> operand(attribute)).toArray(Comparable<?>[]::new));
            case 10 -> dice.flip() ? Predicates.alwaysTrue() : Predicates.alwaysFalse();
            case 11, 12 -> Predicates.like(path, likePattern());
            case 13 -> Predicates.ilike(path, likePattern());
            default -> Predicates.regex(path, regex());
        };
    }

    private String text(int depth) {
        return switch (depth == 0 ? -1 : dice.below(8)) {
            case 0, 1 -> text(depth - 1) + dice.pick(" AND ", " and ") + text(depth - 1);
            case 2 -> text(depth - 1) + " OR " + text(depth - 1);
            case 3 -> dice.pick("(", "NOT (") + text(depth - 1) + ")";
            default -> clause(dice.among(attributes));
        };
    }

    private String clause(Attribute attribute) {
        if (attribute.type() == RANK) {
            return attribute.path() + dice.pick(" = %s", " != %s", " IN (%s, CHIEF)").formatted(literal(attribute));
        }
        // SQL has only text for a date, so only `odd` compares one with that.
        if (attribute.type() == DATE) {
            return attribute.path() + dice.pick(" = null", " != null");
        }
        String subject = attribute.path() + (dice.oneIn(4) ? " NOT" : "");
        return switch (dice.below(attribute.type() == STRING ? 8 : 5)) {
            case 0, 1, 2 -> attribute.path() + dice.pick(" = ", "=", " != ", " <> ", " < ", "<=", " > ", " >= ")
                    + literal(attribute);
            case 3 -> subject + " BETWEEN " + literal(attribute) + " AND " + literal(attribute);
            case 4 -> subject + " IN (" + String.join(", ", dice.several(1, 3, () -> literal(attribute))) + ")";
            case 5 -> subject + dice.pick(" LIKE ", " ILIKE ") + quoted(likePattern());
            case 6 -> subject + " REGEX " + quoted(regex());
            default -> attribute.path() + dice.pick(" = null", " != null");
        };
    }

    /** Usually of the attribute's type. Clients in other languages send numbers of whatever type they have. */
    private Comparable<?> operand(Attribute attribute) {
        boolean otherType = attribute.type().isNumber() && dice.oneIn(5);
        return (otherType ? dice.pick(INT, LONG, DOUBLE) : attribute.type()).sample(dice);
    }

    private Comparable<?> ofAnyType() {
        return dice.pick(INT, LONG, DOUBLE, BOOLEAN, STRING).sample(dice);
    }

    private Comparable<?> extreme(Attribute attribute) {
        return (attribute.type().isNumber() ? dice.pick(INT, LONG, DOUBLE) : attribute.type()).extreme(dice);
    }

    private String literal(Attribute attribute) {
        String value = attribute.type().sample(dice).toString();
        return attribute.type() == STRING || attribute.type() == DAY ? quoted(value) : value;
    }

    private String likePattern() {
        return dice.pick("a%", "%a", "A%", "%d%", "a_a", "a\\_a", "a.a", "___", "%", "50\\%", "É%", "iz%", "ada");
    }

    private String regex() {
        return dice.pick("a.a", "ad", "[aA]da.*", ".*", "(bob|ada)", "\\d+%?", ".{3}", "\\w+", "(?U)\\w+", "[a-z--]+");
    }

    private static String quoted(String text) {
        return "'" + text.replace("'", "''") + "'";
    }
}
