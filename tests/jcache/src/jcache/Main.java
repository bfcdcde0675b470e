package jcache;

import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.logging.LogManager;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import org.junit.runner.Description;
import org.junit.runner.JUnitCore;
import org.junit.runner.Request;
import org.junit.runner.manipulation.Filter;

/** Runs the TCK. The arguments are its jar, the list of expected failures, and a text that selects tests. */
public final class Main {
    /**
     * The annotations need a dependency injection container, and are no part of a cache. The dummy
     * always fails, to show that a harness can leave a test out.
     */
    private static final List<String> LEFT_OUT =
            List.of("org.jsr107.tck.annotation.", "org.jsr107.tck.CachingTest#dummyTest");

    private Main() {}

    public static void main(String[] args) {
        int status = 1;
        try {
            status = run(Path.of(args[0]), Path.of(args[1]), args[2]) ? 0 : 1;
        } catch (IOException | ClassNotFoundException | RuntimeException error) {
            error.printStackTrace();
        }
        // The TCK leaves clients and servers running.
        Runtime.getRuntime().halt(status);
    }

    private static boolean run(Path jar, Path expected, String only) throws IOException, ClassNotFoundException {
        LogManager.getLogManager().reset();
        System.setProperty("hazelcast.jcache.provider.type", "client");
        // What the TCK should be able to unwrap each interface to.
        System.setProperty("javax.cache.CacheManager", "com.hazelcast.client.cache.impl.HazelcastClientCacheManager");
        System.setProperty("javax.cache.Cache", "com.hazelcast.cache.ICache");
        System.setProperty("javax.cache.Cache.Entry", "com.hazelcast.cache.impl.CacheEntry");

        Report report = new Report(expected, only);
        JUnitCore junit = new JUnitCore();
        junit.addListener(report);
        junit.run(Request.classes(testClasses(jar)).filterWith(new Selection(only)));
        return report.conclude();
    }

    private static Class<?>[] testClasses(Path jar) throws IOException, ClassNotFoundException {
        try (ZipFile zip = new ZipFile(jar.toFile())) {
            List<String> names = zip.stream().map(ZipEntry::getName)
                    .filter(file -> file.endsWith("Test.class"))
                    .map(file -> file.replace(".class", "").replace('/', '.'))
                    .filter(Main::applies)
                    .sorted()
                    .toList();
            Class<?>[] classes = new Class<?>[names.size()];
            for (int index = 0; index < classes.length; index++) {
                classes[index] = Class.forName(names.get(index));
            }
            return classes;
        }
    }

    private static boolean applies(String name) {
        return LEFT_OUT.stream().noneMatch(name::startsWith);
    }

    private static final class Selection extends Filter {
        private final String only;

        Selection(String only) {
            this.only = only;
        }

        @Override
        public boolean shouldRun(Description test) {
            return test.isSuite()
                    ? test.getChildren().stream().anyMatch(this::shouldRun)
                    : applies(Report.name(test)) && Report.name(test).contains(only);
        }

        @Override
        public String describe() {
            return only;
        }
    }
}
