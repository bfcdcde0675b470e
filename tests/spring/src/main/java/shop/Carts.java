package shop;

import jakarta.servlet.http.HttpSession;
import java.util.Objects;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;

@RestController
class Carts {
    static final String CART = "cart";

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
}
