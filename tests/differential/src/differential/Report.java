package differential;

import differential.scenarios.Subject;
import java.time.Duration;
import java.time.Instant;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Counts what was compared, and keeps the first example of each kind of difference. */
final class Report {
    private static final Duration TIME_TO_SHRINK = Duration.ofSeconds(60);

    private record Example(Episode episode, int step, List<Step> history) {}

    private static final class Tally {
        final Instant began = Instant.now();
        int steps;
        int errors;
        int events;
        int deliberate;
        int differences;
    }

    private final Options options;
    private final Map<Subject, Tally> tallies = new LinkedHashMap<>();
    private final Map<String, Example> examples = new LinkedHashMap<>();
    private final Map<String, RuntimeException> breakdowns = new LinkedHashMap<>();

    Report(Options options) {
        this.options = options;
    }

    void play(Episode episode) {
        Tally tally = tallies.computeIfAbsent(episode.subject(), subject -> new Tally());
        try {
            add(episode, episode.play(), tally);
        } catch (RuntimeException error) {
            tally.differences++;
            breakdowns.putIfAbsent(episode.subject().name(), error);
        }
    }

    private void add(Episode episode, List<Step> played, Tally tally) {
        String scenario = episode.subject().name();
        for (int index = 0; index < played.size(); index++) {
            Step step = played.get(index);
            tally.steps++;
            tally.errors += step.hazelcast().threw() ? 1 : 0;
            tally.events += step.hazelcast().events().size();
            if (options.trace()) {
                System.out.printf("%s%s %d: %s%n", index == 0 ? "\n" : "", scenario, tally.steps, step);
            }
            if (step.differs() && Deliberate.allows(scenario, step)) {
                tally.deliberate++;
            } else if (step.differs()) {
                tally.differences++;
                Example example = new Example(episode, tally.steps, played.subList(0, index + 1));
                examples.putIfAbsent(scenario + " " + step.kind(), example);
            }
        }
    }

    void printTally(Subject subject) {
        Tally tally = tallies.get(subject);
        System.out.printf(
                "%-24s %6d operations %5d errors %6d events %4d deliberate %4d different %3d s%n",
                subject.name(), tally.steps, tally.errors, tally.events, tally.deliberate, tally.differences,
                Duration.between(tally.began, Instant.now()).toSeconds());
    }

    /** Prints each kind of difference with the steps that lead to it. Returns whether there was none. */
    boolean conclude() {
        examples.forEach((kind, example) -> {
            Instant deadline = Instant.now().plus(TIME_TO_SHRINK.dividedBy(Math.max(examples.size(), 4)));
            System.out.printf(
                    "%nDIFFERENT %s%n  step %d of --seed %d --count %d --only %s, cut down to:%n",
                    kind, example.step(), options.seed(), options.count(), example.episode().subject().name());
            example.episode().shrink(example.history(), deadline).forEach(step -> System.out.println("    " + step));
        });
        breakdowns.forEach((scenario, error) -> {
            System.out.printf("%nBROKE DOWN %s outside a step, with --seed %d:%n", scenario, options.seed());
            error.printStackTrace(System.out);
        });
        int kinds = examples.size() + breakdowns.size();
        int steps = tallies.values().stream().mapToInt(tally -> tally.steps).sum();
        System.out.printf("seed %d: %d operations, %d kinds of difference%n", options.seed(), steps, kinds);
        return kinds == 0;
    }
}
