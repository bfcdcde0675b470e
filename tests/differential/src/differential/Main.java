package differential;

import differential.scenarios.Subject;
import java.util.List;
import java.util.SplittableRandom;

/**
 * Sends the same random operations to Hazelcast and to Filbert, and compares results, errors and
 * events.
 *
 * <p>A {@link Scenario} lists the operations of one structure. An {@link Episode} plays a few dozen
 * of them on a fresh object in each {@link Grid}, in lockstep. Every step follows from a seed of its
 * own, so an episode that differs can be replayed without the steps that do not matter.
 * {@link Deliberate} holds all that may differ.
 */
public final class Main {
    private static final int EPISODE_LENGTH = 75;

    private Main() {}

    public static void main(String[] args) {
        int status;
        try {
            status = run(Options.parse(args)) ? 0 : 1;
        } catch (Options.UsageException error) {
            System.err.println(error.getMessage());
            status = 2;
        } catch (RuntimeException error) {
            error.printStackTrace();
            status = 1;
        }
        // Hazelcast's members and clients live in this process, and have nothing to save.
        Runtime.getRuntime().halt(status);
    }

    private static boolean run(Options options) {
        List<Subject> subjects = options.subjects();
        if (subjects.isEmpty()) {
            return true;
        }
        Grid hazelcast = new Grid(HazelcastCluster.start(options.part()));
        Grid filbert = new Grid(options.selfCheck() ? HazelcastCluster.start(options.part()) : options.filbert());
        Report report = new Report(options);
        for (Subject subject : subjects) {
            SplittableRandom seeds = new SplittableRandom(options.seed() * 31 + subject.name().hashCode());
            for (int left = subject.steps(options.count()); left > 0; left -= EPISODE_LENGTH) {
                List<Long> steps = seeds.longs(Math.min(left, EPISODE_LENGTH)).boxed().toList();
                Episode episode = new Episode(subject, hazelcast, filbert, seeds.nextLong(), steps);
                report.play(episode);
            }
            report.printTally(subject);
        }
        if (options.part() == Subject.Part.DATA && options.only().isEmpty() && !options.selfCheck()) {
            Copying.check(hazelcast, filbert, options.filbert());
        }
        return report.conclude();
    }
}
