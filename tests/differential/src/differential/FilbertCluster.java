package differential;

import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;

/** The members that the {@code run} script started, set up through Filbert's command line. */
record FilbertCluster(String binary, String address) implements Cluster {
    @Override
    public String name() {
        return "dev";
    }

    @Override
    public void setQueueCapacity(String queue, int capacity) {
        run("queue", "capacity", queue, "" + capacity);
    }

    @Override
    public void setRingbufferCapacity(String ringbuffer, int capacity) {
        run("ringbuffer", "capacity", ringbuffer, "" + capacity);
    }

    void run(String... arguments) {
        List<String> command = Stream.concat(Stream.of(binary, "--connect", address), Stream.of(arguments)).toList();
        try {
            Process process = new ProcessBuilder(command)
                    .redirectOutput(Redirect.DISCARD)
                    .redirectError(Redirect.INHERIT)
                    .start();
            if (!process.waitFor(Patience.FULL.toSeconds(), TimeUnit.SECONDS) || process.exitValue() != 0) {
                process.destroy();
                throw new IllegalStateException("failed: " + command);
            }
        } catch (IOException | InterruptedException error) {
            throw new IllegalStateException("could not run " + command, error);
        }
    }
}
