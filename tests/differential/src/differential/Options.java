package differential;

import differential.scenarios.Subject;
import java.util.Iterator;
import java.util.List;
import java.util.Locale;

/** The command line: {@code PART FILBERT ADDRESS} from the {@code run} script, then the user's options. */
record Options(
        Subject.Part part,
        FilbertCluster filbert,
        long seed,
        int count,
        String only,
        boolean trace,
        boolean selfCheck) {

    private static final String USAGE = """
            usage: tests/differential/run [--sql] [OPTION]...
              --sql          compares SQL alone, for which FILBERT must name a binary that has it
              --seed N       decides every operation (default 1)
              --count N      operations for each scenario (default 600)
              --only PREFIX  runs only the scenarios whose names start so
              --trace        prints every step
              --self-check   puts a second Hazelcast in Filbert's place, to test the test""";

    static Options parse(String[] args) {
        Iterator<String> words = List.of(args).iterator();
        Subject.Part part = Subject.Part.valueOf(words.next().toUpperCase(Locale.ROOT));
        FilbertCluster filbert = new FilbertCluster(words.next(), words.next());
        long seed = 1;
        int count = 600;
        String only = "";
        boolean trace = false;
        boolean selfCheck = false;
        try {
            while (words.hasNext()) {
                String option = words.next();
                switch (option) {
                    case "--seed" -> seed = Long.parseLong(value(option, words));
                    case "--count" -> count = Integer.parseInt(value(option, words));
                    case "--only" -> only = value(option, words);
                    case "--trace" -> trace = true;
                    case "--self-check" -> selfCheck = true;
                    case "--help" -> throw new UsageException("Compares Filbert with Hazelcast.");
                    default -> throw new UsageException("unknown option " + option);
                }
            }
        } catch (NumberFormatException error) {
            throw new UsageException("not a number: " + error.getMessage());
        }
        if (count < 1) {
            throw new UsageException("--count must be positive");
        }
        if (Subject.startingWith(only).isEmpty()) {
            throw new UsageException("no scenario's name starts with " + only);
        }
        return new Options(part, filbert, seed, count, only, trace, selfCheck);
    }

    List<Subject> subjects() {
        return Subject.startingWith(only).stream().filter(subject -> subject.part() == part).toList();
    }

    private static String value(String option, Iterator<String> words) {
        if (!words.hasNext()) {
            throw new UsageException(option + " needs a value");
        }
        return words.next();
    }

    static final class UsageException extends RuntimeException {
        private static final long serialVersionUID = 1;

        UsageException(String problem) {
            super(problem + "\n" + USAGE);
        }
    }
}
