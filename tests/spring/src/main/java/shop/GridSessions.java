package shop;

import static java.util.concurrent.TimeUnit.SECONDS;

import com.hazelcast.config.IndexConfig;
import com.hazelcast.config.IndexType;
import com.hazelcast.config.MapConfig;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.EntryProcessor;
import com.hazelcast.map.ExtendedMapEntry;
import com.hazelcast.map.IMap;
import com.hazelcast.map.listener.EntryExpiredListener;
import com.hazelcast.map.listener.EntryRemovedListener;
import com.hazelcast.nio.serialization.HazelcastSerializationException;
import com.hazelcast.query.Predicates;
import java.util.Map;
import java.util.stream.Collectors;
import org.springframework.context.ApplicationEventPublisher;
import org.springframework.session.FindByIndexNameSessionRepository;
import org.springframework.session.MapSession;
import org.springframework.session.events.SessionDeletedEvent;
import org.springframework.session.events.SessionExpiredEvent;
import org.springframework.stereotype.Component;

/**
 * Stands in for the repository of {@code hazelcast-spring-session} 4, which this test does not run.
 *
 * <p>It asks the same things of the grid: Compact values with a TTL, an index and a query on
 * {@code principalName}, events with old values, and updates by an entry processor that fall back to
 * lock, get and set on a serialization error. Unlike the library, it leaves expiry to the grid alone.
 */
@Component
class GridSessions implements FindByIndexNameSessionRepository<MapSession> {
    private static final String MAP = "spring:session:sessions";
    private static final String PRINCIPAL = "principalName";

    private final IMap<String, StoredSession> sessions;
    private volatile boolean membersRunProcessors = true;

    GridSessions(HazelcastInstance grid, ApplicationEventPublisher events) {
        grid.getConfig().addMapConfig(new MapConfig(MAP).addIndexConfig(new IndexConfig(IndexType.HASH, PRINCIPAL)));
        sessions = grid.getMap(MAP);
        EntryExpiredListener<String, StoredSession> expired =
                event -> events.publishEvent(new SessionExpiredEvent(this, event.getOldValue().toSession()));
        EntryRemovedListener<String, StoredSession> removed = event -> {
            // A change of id deletes the old entry, and only that comes without a value.
            if (event.getOldValue() != null) {
                events.publishEvent(new SessionDeletedEvent(this, event.getOldValue().toSession()));
            }
        };
        sessions.addEntryListener(expired, true);
        sessions.addEntryListener(removed, true);
    }

    @Override
    public MapSession createSession() {
        return new MapSession();
    }

    @Override
    public void save(MapSession session) {
        StoredSession stored = StoredSession.of(session);
        if (!session.getId().equals(session.getOriginalId())) {
            sessions.delete(session.getOriginalId());
        }
        if (sessions.containsKey(stored.id())) {
            update(stored);
        } else {
            sessions.set(stored.id(), stored, stored.timeoutSeconds(), SECONDS);
        }
    }

    @Override
    public MapSession findById(String id) {
        StoredSession stored = sessions.get(id);
        return stored == null ? null : stored.toSession();
    }

    @Override
    public void deleteById(String id) {
        sessions.remove(id);
    }

    @Override
    public Map<String, MapSession> findByIndexNameAndIndexValue(String index, String value) {
        if (!index.equals(PRINCIPAL_NAME_INDEX_NAME)) {
            return Map.of();
        }
        return sessions.values(Predicates.equal(PRINCIPAL, value)).stream()
                .collect(Collectors.toMap(StoredSession::id, StoredSession::toSession));
    }

    boolean hasFallenBack() {
        return !membersRunProcessors;
    }

    private void update(StoredSession stored) {
        if (membersRunProcessors) {
            try {
                sessions.executeOnKey(stored.id(), new Update(stored));
                return;
            } catch (HazelcastSerializationException unknownClass) {
                membersRunProcessors = false;
            }
        }
        sessions.lock(stored.id());
        try {
            if (sessions.get(stored.id()) != null) {
                sessions.set(stored.id(), stored, stored.timeoutSeconds(), SECONDS);
            }
        } finally {
            sessions.unlock(stored.id());
        }
    }

    private record Update(StoredSession stored) implements EntryProcessor<String, StoredSession, Void> {
        @Override
        public Void process(Map.Entry<String, StoredSession> entry) {
            if (entry.getValue() != null) {
                ((ExtendedMapEntry<String, StoredSession>) entry).setValue(stored, stored.timeoutSeconds(), SECONDS);
            }
            return null;
        }
    }
}
