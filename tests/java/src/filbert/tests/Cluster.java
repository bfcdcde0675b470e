package filbert.tests;

import static filbert.tests.Checks.eventually;

import com.hazelcast.client.HazelcastClient;
import com.hazelcast.client.config.ClientConfig;
import com.hazelcast.core.HazelcastInstance;
import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Members on loopback, with the workers and clients that a test adds. All end when it is closed. */
final class Cluster implements AutoCloseable {
    static {
        Runtime.getRuntime().addShutdownHook(
            new Thread(() -> ProcessHandle.current().children().forEach(ProcessHandle::destroyForcibly)));
    }

    private final Path directory;
    private final List<String> flags;
    private final List<Child> members = new ArrayList<>();
    private final List<Child> children = new ArrayList<>();
    private final List<HazelcastInstance> clients = new ArrayList<>();

    /** Starts the members with these flags of `serve`, and does not wait for their backups. */
    Cluster(int size, String... flags) {
        this.flags = List.of(flags);
        directory = newDirectory("cluster");
        for (int i = 0; i < size; i++) {
            addMember();
        }
    }

    static Cluster safe(int size, String... flags) {
        Cluster cluster = new Cluster(size, flags);
        cluster.untilSafe();
        return cluster;
    }

    /** A directory beside the logs, named after the test that asks. */
    static Path newDirectory(String purpose) {
        String test = StackWalker.getInstance().walk(frames -> frames.map(StackWalker.StackFrame::getFileName)
            .filter(file -> file != null && file.endsWith("Test.java")).findFirst().orElseThrow());
        try {
            Path logs = Files.createDirectories(Path.of(System.getProperty("tests.logs")));
            return Files.createTempDirectory(logs, test.replace(".java", "-" + purpose + "-"));
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    static Path write(Path file, String text) {
        try {
            return Files.writeString(file, text);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    static ProcessBuilder filbert(String... arguments) {
        ProcessBuilder command = new ProcessBuilder(System.getProperty("tests.filbert"));
        command.command().addAll(List.of(arguments));
        command.environment().keySet().removeIf(name -> name.startsWith("FILBERT"));
        return command;
    }

    void addMember() {
        addMember("127.0.0.1:0");
    }

    void addMember(String address) {
        ProcessBuilder command = filbert("serve", "--listen", address);
        command.command().addAll(flags);
        if (!members.isEmpty()) {
            command.command().addAll(List.of("--join", members.get(0).address()));
        }
        members.add(start(command, "member").ready());
    }

    void kill(Child member) {
        member.kill();
        members.remove(member);
    }

    /** The live members, oldest first. */
    List<Child> members() {
        return List.copyOf(members);
    }

    Child ownerOf(HazelcastInstance client, Object key) {
        int port = client.getPartitionService().getPartition(key).getOwner().getAddress().getPort();
        return members.stream().filter(member -> member.address().endsWith(":" + port)).findFirst().orElseThrow();
    }

    List<String> addresses() {
        return members.stream().map(Child::address).toList();
    }

    /** Runs Filbert's command line against the oldest member. */
    String command(String... arguments) {
        ProcessBuilder command = filbert(arguments);
        command.command().addAll(1, List.of("--connect", members.get(0).address()));
        return Child.run(command);
    }

    void untilSafe() {
        String safe = "(?s)cluster dev: " + members.size() + " members?, safe.*";
        eventually("a safe cluster in " + directory, () -> command("status").matches(safe));
    }

    HazelcastInstance client() {
        return client(config -> { });
    }

    HazelcastInstance client(Consumer<ClientConfig> change) {
        ClientConfig config = new ClientConfig();
        config.getNetworkConfig().setAddresses(addresses()).getAutoDetectionConfig().setEnabled(false);
        config.getConnectionStrategyConfig().getConnectionRetryConfig().setClusterConnectTimeoutMillis(60_000);
        change.accept(config);
        HazelcastInstance client = HazelcastClient.newHazelcastClient(config);
        clients.add(client);
        return client;
    }

    /** A client that is no worker, like one without the jar. */
    HazelcastInstance caller() {
        return caller(config -> { });
    }

    HazelcastInstance caller(Consumer<ClientConfig> change) {
        return client(change.andThen(config -> config.setProperty("filbert.worker", "false")));
    }

    /** The jar alone, with the tests' classes. */
    Child worker() {
        return worker(entry -> true);
    }

    Child workerWithoutClasses() {
        return worker(entry -> entry.endsWith(".jar"));
    }

    private Child worker(Predicate<String> onClassPath) {
        Path config = write(directory.resolve("hazelcast-client.yaml"), """
            hazelcast-client:
              network:
                cluster-members: %s
                auto-detection:
                  enabled: false
            """.formatted(addresses().stream().map(address -> "'" + address + "'").toList()));
        String classPath = Stream.of(System.getProperty("java.class.path").split(File.pathSeparator))
            .filter(onClassPath).collect(Collectors.joining(File.pathSeparator));
        ProcessBuilder command = new ProcessBuilder(
            Path.of(System.getProperty("java.home"), "bin", "java").toString(),
            "-Xmx128m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", classPath, "filbert.Worker");
        return start(command.directory(config.getParent().toFile()), "worker").ready();
    }

    private Child start(ProcessBuilder command, String kind) {
        Child child = new Child(command, directory.resolve(kind + "-" + children.size()));
        children.add(child);
        return child;
    }

    @Override
    public void close() {
        try {
            clients.forEach(HazelcastInstance::shutdown);
        } finally {
            children.forEach(Child::kill);
        }
    }
}
