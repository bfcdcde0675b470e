package filbert.tests;

import static filbert.tests.Checks.eventually;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;

/** A member or a worker in a process of its own, which prints a line that begins with `ready`. */
final class Child {
    private final Process process;
    private final Path output;
    private final Path log;

    Child(ProcessBuilder command, Path prefix) {
        output = Path.of(prefix + ".out");
        log = Path.of(prefix + ".log");
        process = start(command.redirectOutput(output.toFile()).redirectError(log.toFile()));
    }

    /** Runs a command that must succeed, and returns what it printed. */
    static String run(ProcessBuilder command) {
        Process process = start(command.redirectErrorStream(true));
        try {
            String printed = new String(process.getInputStream().readAllBytes());
            assertEquals(0, process.onExit().join().exitValue(), () -> command.command() + ": " + printed);
            return printed;
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    Child ready() {
        eventually("a line in " + output, () -> {
            assertTrue(process.isAlive(), () -> "the process ended: " + log());
            return readyLine().isPresent();
        });
        return this;
    }

    /** A member's address. */
    String address() {
        return readyLine().orElseThrow().split("\\s")[1];
    }

    long pid() {
        return process.pid();
    }

    String log() {
        return read(log);
    }

    /** Stops every thread of the process, and leaves its connections open. */
    void freeze() {
        signal("STOP");
    }

    void thaw() {
        signal("CONT");
    }

    void kill() {
        process.destroyForcibly().onExit().join();
    }

    private void signal(String name) {
        run(new ProcessBuilder(List.of("sh", "-c", "kill -" + name + " " + pid())));
    }

    private Optional<String> readyLine() {
        String printed = read(output);
        String wholeLines = printed.substring(0, printed.lastIndexOf('\n') + 1);
        return wholeLines.lines().filter(line -> line.startsWith("ready")).findFirst();
    }

    private static Process start(ProcessBuilder command) {
        try {
            return command.start();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private static String read(Path file) {
        try {
            return new String(Files.readAllBytes(file));
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }
}
