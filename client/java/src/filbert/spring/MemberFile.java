package filbert.spring;

import com.hazelcast.client.config.ClientConfigRecognizer;
import com.hazelcast.config.Config;
import com.hazelcast.config.ConfigStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.util.Optional;
import java.util.stream.Stream;
import org.springframework.core.env.Environment;
import org.springframework.core.io.Resource;
import org.springframework.core.io.ResourceLoader;

/** The file from which Spring Boot would configure a member. */
record MemberFile(Resource resource) {
    /** There is none if the application configures a client, which Spring Boot prefers. */
    static Optional<MemberFile> find(Environment environment, ResourceLoader loader) {
        String named = environment.getProperty("spring.hazelcast.config");
        if (named != null) {
            return Optional.of(new MemberFile(loader.getResource(named))).filter(MemberFile::isOfMember);
        }
        if (environment.containsProperty("hazelcast.client.config") || usual("hazelcast-client", loader).isPresent()) {
            return Optional.empty();
        }
        return Optional.ofNullable(environment.getProperty("hazelcast.config"))
            .map(path -> loader.getResource(path.startsWith("classpath:") ? path : "file:" + path))
            .or(() -> usual("hazelcast", loader))
            .map(MemberFile::new);
    }

    Config read() {
        try (InputStream stream = resource.getInputStream()) {
            return Config.loadFromStream(stream);
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }

    private boolean isOfMember() {
        try (InputStream stream = resource.getInputStream()) {
            return !new ClientConfigRecognizer().isRecognized(new ConfigStream(stream));
        } catch (Exception failure) {
            throw new IllegalStateException("cannot read " + resource, failure);
        }
    }

    private static Optional<Resource> usual(String name, ResourceLoader loader) {
        return Stream.of("xml", "yaml", "yml")
            .flatMap(suffix -> Stream.of("file:./", "classpath:/").map(place -> place + name + "." + suffix))
            .map(loader::getResource)
            .filter(Resource::exists)
            .findFirst();
    }
}
