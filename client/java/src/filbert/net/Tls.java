package filbert.net;

import com.hazelcast.config.InvalidConfigurationException;
import com.hazelcast.config.SSLConfig;
import com.hazelcast.nio.ssl.SSLContextFactory;
import filbert.worker.Classes;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyFactory;
import java.security.KeyStore;
import java.security.PrivateKey;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;
import java.security.spec.PKCS8EncodedKeySpec;
import java.util.Base64;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.Properties;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import javax.net.ssl.KeyManagerFactory;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLParameters;
import javax.net.ssl.TrustManagerFactory;

/** A client's usual SSL settings. The member's certificate and its name are checked unless they say otherwise. */
public final class Tls {
    public static final List<String> PROPERTIES = List.of("trustStore", "trustStorePassword", "trustCertCollectionFile",
        "keyStore", "keyStorePassword", "keyFile", "keyCertChainFile", "validateIdentity", "protocol", "ciphersuites");

    private static final String PREFIX = "javax.net.ssl.";
    private static final Pattern PEM_KEY = Pattern.compile("-----BEGIN PRIVATE KEY-----([^-]+)");
    private static final char[] NO_PASSWORD = {};

    private final Properties properties;
    private final SSLContext context;

    public Tls(SSLConfig config, ClassLoader loader) {
        properties = config.getProperties();
        try {
            context = contextOf(config, loader);
        } catch (Exception failure) {
            throw new InvalidConfigurationException("the SSL settings cannot be used: " + failure, failure);
        }
    }

    SSLEngine engineFor(InetSocketAddress member) {
        SSLEngine engine = context.createSSLEngine(member.getHostString(), member.getPort());
        engine.setUseClientMode(true);
        SSLParameters parameters = engine.getSSLParameters();
        if (!setting("validateIdentity").orElse("true").equalsIgnoreCase("false")) {
            parameters.setEndpointIdentificationAlgorithm("HTTPS");
        }
        setting("protocol").filter(it -> it.startsWith("TLSv1.")).ifPresent(it -> parameters.setProtocols(list(it)));
        setting("ciphersuites").ifPresent(it -> parameters.setCipherSuites(list(it)));
        engine.setSSLParameters(parameters);
        return engine;
    }

    private SSLContext contextOf(SSLConfig config, ClassLoader loader) throws Exception {
        Object factory = config.getFactoryImplementation();
        String named = config.getFactoryClassName();
        // Hazelcast's own factories are in its paid jar, and read the same properties as this class.
        if (factory == null && named != null && !named.startsWith("com.hazelcast.")) {
            factory = Classes.create(loader, named, SSLContextFactory.class);
        }
        if (factory != null) {
            ((SSLContextFactory) factory).init(properties);
            return ((SSLContextFactory) factory).getSSLContext();
        }
        KeyManagerFactory keys = KeyManagerFactory.getInstance(KeyManagerFactory.getDefaultAlgorithm());
        keys.init(setting("keyFile").isPresent() ? pemIdentity() : store("keyStore"), password("keyStore"));
        TrustManagerFactory trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
        trust.init(setting("trustCertCollectionFile").isPresent() ? pemAuthorities() : store("trustStore"));
        SSLContext made = SSLContext.getInstance("TLS");
        made.init(keys.getKeyManagers(), trust.getTrustManagers(), null);
        return made;
    }

    /** Null stands for no identity, or for the JVM's own authorities. */
    private KeyStore store(String name) throws IOException, GeneralSecurityException {
        Optional<String> path = setting(name);
        return path.isEmpty() ? null : KeyStore.getInstance(new File(path.get()), given(name + "Password"));
    }

    private KeyStore pemAuthorities() throws IOException, GeneralSecurityException {
        KeyStore store = emptyStore();
        for (Certificate certificate : certificates("trustCertCollectionFile")) {
            store.setCertificateEntry("authority-" + store.size(), certificate);
        }
        return store;
    }

    private KeyStore pemIdentity() throws IOException, GeneralSecurityException {
        Certificate[] chain = certificates("keyCertChainFile");
        Matcher pem = PEM_KEY.matcher(Files.readString(file("keyFile")));
        if (!pem.find() || chain.length == 0) {
            throw new GeneralSecurityException("`keyFile` must be unencrypted PKCS#8, with `keyCertChainFile`");
        }
        PrivateKey key = KeyFactory.getInstance(chain[0].getPublicKey().getAlgorithm())
            .generatePrivate(new PKCS8EncodedKeySpec(Base64.getMimeDecoder().decode(pem.group(1))));
        KeyStore store = emptyStore();
        store.setKeyEntry("client", key, password("keyStore"), chain);
        return store;
    }

    private Certificate[] certificates(String name) throws IOException, GeneralSecurityException {
        try (InputStream stream = Files.newInputStream(file(name))) {
            return CertificateFactory.getInstance("X.509").generateCertificates(stream).toArray(Certificate[]::new);
        }
    }

    private static KeyStore emptyStore() throws IOException, GeneralSecurityException {
        KeyStore store = KeyStore.getInstance("PKCS12");
        store.load(null, null);
        return store;
    }

    private Path file(String name) {
        return Path.of(setting(name).orElseThrow(() -> new IllegalArgumentException("`" + name + "` is missing")));
    }

    private char[] password(String store) {
        return Objects.requireNonNullElse(given(store + "Password"), NO_PASSWORD);
    }

    private char[] given(String password) {
        return setting(password).map(String::toCharArray).orElse(null);
    }

    private Optional<String> setting(String name) {
        return Stream.of(properties.getProperty(name), properties.getProperty(PREFIX + name),
            System.getProperty(PREFIX + name)).filter(Objects::nonNull).findFirst();
    }

    private static String[] list(String text) {
        return text.strip().split("[, ]+");
    }
}
