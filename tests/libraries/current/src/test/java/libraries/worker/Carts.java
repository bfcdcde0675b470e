package libraries.worker;

import static org.springframework.session.FindByIndexNameSessionRepository.PRINCIPAL_NAME_INDEX_NAME;

import jakarta.servlet.http.HttpSession;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CopyOnWriteArrayList;
import org.springframework.context.event.EventListener;
import org.springframework.session.events.AbstractSessionEvent;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;

@RestController
class Carts {
    static final String CART = "cart";

    final List<AbstractSessionEvent> events = new CopyOnWriteArrayList<>();

    /** Answers with the session's id. */
    @PostMapping("/login")
    String logIn(HttpSession session, @RequestParam String name) {
        session.setAttribute(PRINCIPAL_NAME_INDEX_NAME, name);
        return session.getId();
    }

    @PostMapping("/logout")
    void logOut(HttpSession session) {
        session.invalidate();
    }

    @GetMapping("/cart")
    String show(HttpSession session) {
        return Objects.toString(session.getAttribute(CART), "");
    }

    @PostMapping("/cart")
    void add(HttpSession session, @RequestParam String item) {
        session.setAttribute(CART, (show(session) + " " + item).strip());
    }

    @PostMapping("/timeout")
    void setTimeout(HttpSession session, @RequestParam int seconds) {
        session.setMaxInactiveInterval(seconds);
    }

    @EventListener
    void hear(AbstractSessionEvent event) {
        events.add(event);
    }
}
