package shop;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.boot.test.web.server.LocalServerPort;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.session.events.AbstractSessionEvent;
import org.springframework.session.events.SessionDeletedEvent;
import org.springframework.session.events.SessionExpiredEvent;

@SpringBootTest(webEnvironment = SpringBootTest.WebEnvironment.RANDOM_PORT)
class SessionsTest {
    private final List<AbstractSessionEvent> events = new CopyOnWriteArrayList<>();

    @LocalServerPort
    private int port;

    @Autowired
    private GridSessions sessions;

    @BeforeEach
    void recordEvents(@Autowired ConfigurableApplicationContext context) {
        context.addApplicationListener(event -> {
            if (event instanceof AbstractSessionEvent sessionEvent) {
                events.add(sessionEvent);
            }
        });
    }

    @Test
    void updatesFallBackToLockGetAndSet() {
        Browser ada = logIn("ada");
        ada.post("/cart?item=tea");
        ada.post("/cart?item=milk");

        assertThat(ada.get("/cart")).isEqualTo("tea milk");
        assertThat(sessions.hasFallenBack()).isTrue();
    }

    @Test
    void sessionsAreFoundByUser() {
        logIn("grace").post("/cart?item=tea");
        logIn("grace").post("/cart?item=jam");
        logIn("edsger").post("/cart?item=ink");

        assertThat(sessions.findByPrincipalName("grace").values())
                .map(session -> session.<String>getAttribute(Carts.CART))
                .containsExactlyInAnyOrder("tea", "jam");
        assertThat(sessions.findByPrincipalName("nobody")).isEmpty();
    }

    @Test
    void anIdleSessionExpires() {
        Browser idle = logIn("alan");
        Browser other = logIn("barbara");
        String id = onlySessionOf("alan");
        idle.post("/timeout?seconds=2");

        awaitEvent(SessionExpiredEvent.class, id);
        assertThat(sessions.findByPrincipalName("alan")).isEmpty();
        assertThat(idle.isLoggedIn()).isFalse();
        assertThat(other.isLoggedIn()).isTrue();
    }

    @Test
    void loggingOutDeletesTheSession() {
        Browser leslie = logIn("leslie");
        String id = onlySessionOf("leslie");
        leslie.post("/logout");

        awaitEvent(SessionDeletedEvent.class, id);
        assertThat(sessions.findById(id)).isNull();
        assertThat(leslie.isLoggedIn()).isFalse();
    }

    private Browser logIn(String name) {
        return new Browser(port).logIn(name);
    }

    private String onlySessionOf(String name) {
        Set<String> ids = sessions.findByPrincipalName(name).keySet();
        assertThat(ids).hasSize(1);
        return ids.iterator().next();
    }

    /** Reads nothing from the grid meanwhile, so the event has to come unprompted. */
    private void awaitEvent(Class<? extends AbstractSessionEvent> type, String id) {
        await(type.getSimpleName())
                .atMost(Duration.ofSeconds(60))
                .until(() -> events.stream().filter(type::isInstance).anyMatch(each -> each.getSessionId().equals(id)));
    }
}
