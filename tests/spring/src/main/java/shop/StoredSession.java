package shop;

import java.io.Serializable;
import java.time.Duration;
import java.time.Instant;
import java.util.stream.Stream;
import org.springframework.core.serializer.support.DeserializingConverter;
import org.springframework.core.serializer.support.SerializingConverter;
import org.springframework.session.FindByIndexNameSessionRepository;
import org.springframework.session.MapSession;
import org.springframework.session.PrincipalNameIndexResolver;

/** A session as the grid holds it: a Compact record whose {@code principalName} can be queried. */
public record StoredSession(
        String id, String principalName, long createdAt, long accessedAt, long timeoutSeconds, Attribute[] attributes)
        implements Serializable {

    /** An attribute, whose value is opaque to the grid. */
    public record Attribute(String name, byte[] value) implements Serializable {}

    static StoredSession of(MapSession session) {
        SerializingConverter serializer = new SerializingConverter();
        return new StoredSession(
                session.getId(),
                new PrincipalNameIndexResolver<MapSession>()
                        .resolveIndexesFor(session)
                        .get(FindByIndexNameSessionRepository.PRINCIPAL_NAME_INDEX_NAME),
                session.getCreationTime().toEpochMilli(),
                session.getLastAccessedTime().toEpochMilli(),
                session.getMaxInactiveInterval().toSeconds(),
                session.getAttributeNames().stream()
                        .map(name -> new Attribute(name, serializer.convert(session.getAttribute(name))))
                        .toArray(Attribute[]::new));
    }

    MapSession toSession() {
        MapSession session = new MapSession(id);
        session.setCreationTime(Instant.ofEpochMilli(createdAt));
        session.setLastAccessedTime(Instant.ofEpochMilli(accessedAt));
        session.setMaxInactiveInterval(Duration.ofSeconds(timeoutSeconds));
        Stream.of(attributes)
                .forEach(each -> session.setAttribute(each.name(), new DeserializingConverter().convert(each.value())));
        return session;
    }
}
