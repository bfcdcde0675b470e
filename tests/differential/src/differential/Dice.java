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
