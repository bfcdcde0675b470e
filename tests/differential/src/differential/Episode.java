package differential;

import differential.scenarios.Subject;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;

/** A run of steps on a fresh object. {@code seed} decides its settings, and each of {@code steps} one operation. */
record Episode(Subject subject, Grid hazelcast, Grid filbert, long seed, List<Long> steps) {
    private static final AtomicInteger PLAYED = new AtomicInteger();

    /** Plays to the end, or until the two sides diverge. */
    List<Step> play() {
        String name = subject.name() + "-" + PLAYED.incrementAndGet();
        Player<?> reference = player(hazelcast, name);
        Player<?> candidate = player(filbert, name);
        List<Step> played = new ArrayList<>();
        for (long stepSeed : steps) {
            Step step = step(stepSeed, reference, candidate);
            played.add(step);
            if (step.diverges()) {
                break;
            }
        }
        reference.cleanUp();
        candidate.cleanUp();
        return played;
    }

    /** Drops ever smaller runs of steps from a history, as long as it ends in the same kind of difference. */
    List<Step> shrink(List<Step> history, Instant deadline) {
        List<Step> shortest = history;
        for (int run = Integer.highestOneBit(history.size()); run > 0; run /= 2) {
            for (int end = shortest.size() - 1; end > 0 && Instant.now().isBefore(deadline); end -= run) {
                List<Step> fewer = new ArrayList<>(shortest);
                fewer.subList(Math.max(0, end - run), end).clear();
                List<Step> replayed =
                        new Episode(subject, hazelcast, filbert, seed, fewer.stream().map(Step::seed).toList()).play();
                if (replayed.size() == fewer.size() && endAlike(replayed, history)) {
                    shortest = replayed;
                }
            }
        }
        return shortest;
    }

    private static boolean endAlike(List<Step> replayed, List<Step> history) {
        Step last = replayed.get(replayed.size() - 1);
        return last.differs() && last.kind().equals(history.get(history.size() - 1).kind());
    }

    private Player<?> player(Grid grid, String name) {
        Stage stage = new Stage(grid.cluster(), grid.client(), name, new Dice(seed));
        return new Player<>(subject.name(), grid, subject.scenario().apply(stage));
    }

    private static Step step(long seed, Player<?> reference, Player<?> candidate) {
        try {
            reference.start(seed);
            candidate.start(seed);
            Outcome expected = reference.finish();
            Outcome actual = candidate.finish();
            expected = reference.withEvents(expected, 0);
            return new Step(seed, expected, candidate.withEvents(actual, expected.events().size()));
        } catch (InterruptedException error) {
            throw new IllegalStateException(error);
        }
    }
}
