package jcache;

import java.io.IOException;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.Timer;
import java.util.TimerTask;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.concurrent.TimeUnit;
import org.junit.runner.Description;
import org.junit.runner.notification.Failure;
import org.junit.runner.notification.RunListener;

/** Counts the outcomes, and compares the failures with a list in which a comment gives the reason for each group. */
final class Report extends RunListener {
    private static final long SECONDS_FOR_A_TEST = 60;

    private final PrintStream out = System.out;
    private final Path list;
    private final Set<String> expected = new TreeSet<>();
    private final Map<String, Set<String>> testsByClass = new TreeMap<>();
    private final Map<String, Failure> failures = new TreeMap<>();
    private final Timer timer = new Timer(true);
    private TimerTask watchdog;

    Report(Path list, String only) throws IOException {
        this.list = list;
        boolean hasReason = false;
        for (String line : Files.readAllLines(list)) {
            if (line.isEmpty() || line.startsWith("#")) {
                hasReason = !line.isEmpty();
            } else if (!hasReason) {
                throw new IllegalArgumentException(list + " gives no reason for " + line);
            } else if (line.contains(only)) {
                expected.add(line);
            }
        }
        // The TCK prints as it goes.
        System.setOut(new PrintStream(PrintStream.nullOutputStream()));
    }

    static String name(Description test) {
        return test.getClassName() + "#" + test.getMethodName();
    }

    @Override
    public void testStarted(Description test) {
        testsByClass.computeIfAbsent(test.getClassName(), name -> new TreeSet<>()).add(name(test));
        Thread testing = Thread.currentThread();
        watchdog = new TimerTask() {
            @Override
            public void run() {
                out.println("HANGS " + name(test));
                List.of(testing.getStackTrace()).forEach(frame -> out.println("\tat " + frame));
                Runtime.getRuntime().halt(1);
            }
        };
        timer.schedule(watchdog, TimeUnit.SECONDS.toMillis(SECONDS_FOR_A_TEST));
    }

    @Override
    public void testFinished(Description test) {
        watchdog.cancel();
    }

    @Override
    public void testFailure(Failure failure) {
        String name = name(failure.getDescription());
        if (failures.putIfAbsent(name, failure) == null && !expected.contains(name)) {
            out.println("FAILED " + name);
            out.println(failure.getTrimmedTrace());
        }
    }

    @Override
    public void testAssumptionFailure(Failure failure) {
        testFailure(failure);
    }

    /** Prints the counts. Returns whether exactly the expected tests failed. */
    boolean conclude() {
        long passed = 0;
        long all = 0;
        for (Map.Entry<String, Set<String>> tests : testsByClass.entrySet()) {
            long passing = tests.getValue().stream().filter(test -> !failures.containsKey(test)).count();
            out.printf("%-72s %3d of %3d%n", tests.getKey(), passing, tests.getValue().size());
            passed += passing;
            all += tests.getValue().size();
        }
        failures.keySet().stream().filter(test -> !expected.contains(test))
                .forEach(test -> out.println("fails, and is not in " + list + ": " + test));
        expected.stream().filter(test -> !failures.containsKey(test))
                .forEach(test -> out.println("did not fail, but is in " + list + ": " + test));
        out.printf("JCache TCK: %d of %d passed; %d failures were expected%n", passed, all, expected.size());
        return failures.keySet().equals(expected);
    }
}
