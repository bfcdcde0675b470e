package filbert.tests;

import static filbert.tests.Checks.numbered;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import com.hazelcast.client.config.ClientConfig;
import com.hazelcast.config.Config;
import com.hazelcast.config.SSLConfig;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import com.hazelcast.nio.ssl.SSLContextFactory;
import filbert.Filbert;
import filbert.tests.Code.Add;
import java.io.File;
import java.nio.file.Path;
import java.security.KeyStore;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.Random;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;


@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class TlsTest {
    private static final String PASSWORD = "changeit";
    private static final String ELLIPTIC = "ec -pkeyopt ec_paramgen_curve:P-256";

    private final Path files = makeCertificates();
    @AutoClose
    private final Cluster cluster = serve(2, "member");
    @AutoClose
    private final Cluster mutual = serve(1, "member", "--tls-mutual");

    public static final class Factory implements SSLContextFactory {
        private SSLContext context;

        @Override
        public void init(Properties properties) throws Exception {
            TrustManagerFactory trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
            trust.init(KeyStore.getInstance(new File(properties.getProperty("authorities")), PASSWORD.toCharArray()));
            context = SSLContext.getInstance("TLS");
            context.init(null, trust.getTrustManagers(), null);
        }

        @Override
        public SSLContext getSSLContext() {
            return context;
        }
    }

    @Test
    void theFactorysPropertiesTurnItOn() {
        Config member = new Config();
        HazelcastInstance instance = Filbert.newHazelcastInstance(member, Filbert.connection(member, Map.of(
            "filbert.addresses", cluster.addresses().get(0),
            "filbert.tls.trustCertCollectionFile", files.resolve("ca.pem").toString())::get));
        try {
            assertEquals(0, instance.getMap("by-properties").size());
        } finally {
            instance.shutdown();
        }
    }

    private static Path makeCertificates() {
        Path files = Cluster.newDirectory("certificates");
        String request = "openssl req -x509 -nodes -days 2 -keyout %1$s.key -out %1$s.pem -subj /CN=%1$s -newkey %2$s";
        String leaf = request + " -CA %3$s.pem -CAkey %3$s.key -addext basicConstraints=CA:FALSE"
            + " -addext subjectAltName=%4$s";
        Stream.of(
            request.formatted("ca", ELLIPTIC),
            request.formatted("other-ca", ELLIPTIC),
            leaf.formatted("member", ELLIPTIC, "ca", "IP:127.0.0.1"),
            leaf.formatted("misnamed", ELLIPTIC, "ca", "DNS:elsewhere.invalid"),
            leaf.formatted("elliptic", ELLIPTIC, "ca", "DNS:client.invalid"),
            leaf.formatted("rsa", "rsa:2048", "ca", "DNS:client.invalid"),
            leaf.formatted("stranger", ELLIPTIC, "other-ca", "DNS:client.invalid"),
            "openssl pkcs12 -export -in rsa.pem -inkey rsa.key -out keys.p12 -passout pass:" + PASSWORD,
            Path.of(System.getProperty("java.home"), "bin", "keytool")
                + " -importcert -noprompt -file ca.pem -keystore trust.jks -storetype JKS -storepass " + PASSWORD
        ).forEach(command -> Child.run(new ProcessBuilder(command.split(" ")).directory(files.toFile())));
        return files;
    }

    private String file(String name) {
        return files.resolve(name).toString();
    }

    private Cluster serve(int size, String certificate, String... flags) {
        Stream<String> tls = Stream.of("--tls-cert", file(certificate + ".pem"),
            "--tls-key", file(certificate + ".key"), "--tls-ca", file("ca.pem"));
        return new Cluster(size, Stream.concat(tls, Stream.of(flags)).toArray(String[]::new));
    }

    private SSLConfig trusting(String authority) {
        return new SSLConfig().setProperty("trustCertCollectionFile", file(authority + ".pem"));
    }

    private SSLConfig showing(String certificate) {
        return trusting("ca").setProperty("keyFile", file(certificate + ".key"))
            .setProperty("keyCertChainFile", file(certificate + ".pem"));
    }

    private static Consumer<ClientConfig> with(SSLConfig ssl) {
        return config -> config.getNetworkConfig().setSSLConfig(ssl.setEnabled(true));
    }

    /** A processor's call and its job both cross the connection. */
    private static void assertServed(Cluster cluster, SSLConfig ssl) {
        HazelcastInstance client = cluster.client(with(ssl));
        assertEquals(1, client.<UUID, Integer>getMap("served").executeOnKey(UUID.randomUUID(), new Add<>(1)));
        client.shutdown();
    }

    private static void assertRefused(Cluster cluster, SSLConfig ssl) {
        assertThrows(IllegalStateException.class, () -> cluster.client(with(ssl).andThen(TlsTest::tryOnce)));
    }

    private static void tryOnce(ClientConfig config) {
        config.getConnectionStrategyConfig().getConnectionRetryConfig().setClusterConnectTimeoutMillis(0);
    }

    @ParameterizedTest
    @ValueSource(strings = {"", "javax.net.ssl."})
    void keyStoresServeWithEitherPrefix(String prefix) {
        SSLConfig ssl = new SSLConfig().setProperty(prefix + "trustStore", file("trust.jks"))
            .setProperty(prefix + "trustStorePassword", PASSWORD);
        assertServed(cluster, ssl);
        assertServed(mutual,
            ssl.setProperty(prefix + "keyStore", file("keys.p12")).setProperty(prefix + "keyStorePassword", PASSWORD));
    }

    @ParameterizedTest
    @ValueSource(strings = {"elliptic", "rsa"})
    void pemFilesServe(String certificate) {
        assertServed(mutual, showing(certificate));
    }

    @Test
    void aFactoryServesAsAnObjectOrAClass() {
        assertServed(cluster,
            new SSLConfig().setFactoryImplementation(new Factory()).setProperty("authorities", file("trust.jks")));
        assertServed(cluster,
            new SSLConfig().setFactoryClassName(Factory.class.getName()).setProperty("authorities", file("trust.jks")));
    }

    @ParameterizedTest
    @ValueSource(strings = {"TLSv1.2", "TLSv1.3"})
    void largeValuesCrossInBothDirectionsAtOnce(String protocol) {
        IMap<Integer, byte[]> map = cluster.client(with(trusting("ca").setProperty("protocol", protocol)))
            .getMap("large-" + protocol);
        byte[] value = new byte[4_000_000];
        new Random(1).nextBytes(value);
        map.set(0, value);
        List<CompletableFuture<byte[]>> replaced =
            IntStream.range(0, 2).mapToObj(i -> map.putAsync(0, value).toCompletableFuture()).toList();
        replaced.forEach(old -> assertArrayEquals(value, old.join()));
        assertArrayEquals(value, map.<byte[]>executeOnKey(0, entry -> entry.setValue(entry.getValue())));
    }

    /** A client tries a stalled handshake again, so here it has only one attempt. */
    @Test
    void everyHandshakeSucceedsAtTheFirstAttempt() {
        for (int i = 0; i < 6; i++) {
            HazelcastInstance client = mutual.client(with(showing("elliptic")).andThen(TlsTest::tryOnce));
            assertEquals(i, client.getCPSubsystem().getAtomicLong("handshakes").getAndIncrement());
            client.shutdown();
        }
    }

    @Test
    void manySmallCallsShareRecords() {
        IMap<Integer, Integer> map = cluster.client(with(trusting("ca"))).getMap("small");
        IntStream.range(0, 2000).mapToObj(i -> map.setAsync(i, i).toCompletableFuture()).toList()
            .forEach(CompletableFuture::join);
        assertEquals(numbered(2000, key -> key), map.getAll(map.keySet()));
    }

    @Test
    void aMemberFromAnotherAuthorityIsRefused() {
        assertRefused(cluster, trusting("other-ca"));
        assertRefused(cluster, trusting("other-ca").setProperty("validateIdentity", "false"));
        assertRefused(cluster, new SSLConfig());
    }

    @Test
    void aMemberWithAnotherNameIsRefusedUnlessThatCheckIsOff() {
        try (Cluster misnamed = serve(1, "misnamed")) {
            assertRefused(misnamed, trusting("ca"));
            assertServed(misnamed, trusting("ca").setProperty("validateIdentity", "false"));
        }
    }

    @Test
    void mutualTlsRefusesAClientWithoutAGoodCertificate() {
        assertRefused(mutual, trusting("ca"));
        assertRefused(mutual, showing("stranger"));
    }

    @Test
    void aClientWithTlsDoesNotFallBackToAPlainMember() {
        try (Cluster plain = new Cluster(1)) {
            assertRefused(plain, trusting("ca"));
        }
    }
}
