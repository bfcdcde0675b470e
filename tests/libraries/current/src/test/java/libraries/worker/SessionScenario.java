package libraries.worker;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;
import static org.springframework.session.hazelcast.HazelcastIndexedSessionRepository.PRINCIPAL_NAME_ATTRIBUTE;

import com.hazelcast.config.AttributeConfig;
import com.hazelcast.config.IndexConfig;
import com.hazelcast.config.IndexType;
import com.hazelcast.config.MapConfig;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.Callable;
import libraries.Browser;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.session.FindByIndexNameSessionRepository;
import org.springframework.session.Session;
import org.springframework.session.events.AbstractSessionEvent;
import org.springframework.session.events.SessionCreatedEvent;
import org.springframework.session.events.SessionDeletedEvent;
import org.springframework.session.events.SessionExpiredEvent;
import org.springframework.session.hazelcast.HazelcastIndexedSessionRepository;
import org.springframework.session.hazelcast.PrincipalNameExtractor;

/** Two copies of a shop share their sessions through spring-session-hazelcast. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
abstract class SessionScenario {
    @AutoClose
    private ConfigurableApplicationContext first;

    @AutoClose
    private ConfigurableApplicationContext second;

    private FindByIndexNameSessionRepository<? extends Session> sessions;

    abstract SpringApplicationBuilder application();

    /** The map's configuration, as Spring Session's reference gives it. */
    static MapConfig indexedByPrincipal(String map) {
        String extractor = PrincipalNameExtractor.class.getName();
        return new MapConfig(map)
                .addAttributeConfig(new AttributeConfig(PRINCIPAL_NAME_ATTRIBUTE, extractor))
                .addIndexConfig(new IndexConfig(IndexType.HASH, PRINCIPAL_NAME_ATTRIBUTE));
    }

    @BeforeAll
    void start() {
        first = application().sources(Carts.class).run();
        second = application().sources(Carts.class).run();
        sessions = second.getBean(HazelcastIndexedSessionRepository.class);
    }

    @Test
    void eitherCopyUpdatesASession() {
        Browser ada = new Browser();
        String id = ada.post(first, "/login?name=ada");
        ada.post(second, "/cart?item=tea");
        ada.post(first, "/cart?item=milk");

        assertThat(ada.get(second, "/cart")).isEqualTo("tea milk");
        awaitEvent(SessionCreatedEvent.class, id);
    }

    @Test
    void sessionsAreFoundByPrincipal() {
        String laptop = new Browser().post(first, "/login?name=grace");
        String phone = new Browser().post(second, "/login?name=grace");
        new Browser().post(first, "/login?name=edsger");

        assertThat(sessions.findByPrincipalName("grace")).containsOnlyKeys(laptop, phone);
        assertThat(sessions.findByPrincipalName("nobody")).isEmpty();
    }

    @Test
    void anUpdateChangesThePrincipal() {
        Browser shared = new Browser();
        String id = shared.post(first, "/login?name=ken");
        assertThat(sessions.findByPrincipalName("ken")).containsOnlyKeys(id);
        shared.post(first, "/login?name=dennis");

        assertThat(sessions.findByPrincipalName("ken")).isEmpty();
        assertThat(sessions.findByPrincipalName("dennis")).containsOnlyKeys(id);
    }

    @Test
    void aShorterTimeoutExpiresTheSession() {
        Browser idle = new Browser();
        String id = idle.post(first, "/login?name=alan");
        String other = new Browser().post(first, "/login?name=barbara");
        idle.post(first, "/timeout?seconds=1");

        awaitEvent(SessionExpiredEvent.class, id);
        assertThat(sessions.findByPrincipalName("alan")).isEmpty();
        assertThat(sessions.findByPrincipalName("barbara")).containsOnlyKeys(other);
    }

    @Test
    void loggingOutDeletesTheSession() {
        Browser leslie = new Browser();
        String id = leslie.post(first, "/login?name=leslie");
        leslie.post(first, "/cart?item=ink");
        leslie.post(first, "/logout");

        assertThat(awaitEvent(SessionDeletedEvent.class, id).<String>getAttribute(Carts.CART)).isEqualTo("ink");
        assertThat(sessions.findByPrincipalName("leslie")).isEmpty();
    }

    /** The session that the second copy heard of. Nothing is read meanwhile, so the event has to come unprompted. */
    private Session awaitEvent(Class<? extends AbstractSessionEvent> type, String id) {
        List<AbstractSessionEvent> events = second.getBean(Carts.class).events;
        Callable<Optional<AbstractSessionEvent>> heard = () -> events.stream()
                .filter(event -> type.isInstance(event) && event.getSessionId().equals(id))
                .findAny();
        return await(type.getSimpleName())
                .atMost(Duration.ofSeconds(60))
                .until(heard, Optional::isPresent)
                .orElseThrow()
                .getSession();
    }
}
