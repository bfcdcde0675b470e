package differential;

import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;
import java.util.function.Supplier;

/** A scenario's only source of chance. Both sides seed theirs alike before each step. */
public final class Dice {
    private SplittableRandom random;

    Dice(long seed) {
        reseed(seed);
    }

    void reseed(long seed) {
        random = new SplittableRandom(seed);
    }

    /** Both bounds are included. */
    public int between(int low, int high) {
        return random.nextInt(low, high + 1);
    }

    public int below(int bound) {
        return random.nextInt(bound);
    }

    /** Usually the given number, and otherwise zero, a negative one or a huge one. */
    public int orEdge(int usual) {
        return oneIn(6) ? pick(0, -1, Integer.MIN_VALUE, Integer.MAX_VALUE - 1, Integer.MAX_VALUE) : usual;
    }

    public long orEdge(long usual) {
        return oneIn(6) ? pick(0L, -1L, Long.MIN_VALUE, 1L << 32, Long.MAX_VALUE - 1, Long.MAX_VALUE) : usual;
    }

    public boolean flip() {
        return random.nextBoolean();
    }

    public boolean oneIn(int odds) {
        return below(odds) == 0;
    }

    public <T> T among(List<T> choices) {
        return choices.get(below(choices.size()));
    }

    @SafeVarargs
    public final <T> T pick(T... choices) {
        return choices[below(choices.length)];
    }

    public <T> List<T> several(int low, int high, Supplier<T> item) {
        List<T> items = new ArrayList<>();
        for (int left = between(low, high); left > 0; left--) {
            items.add(item.get());
        }
        return items;
    }
}
