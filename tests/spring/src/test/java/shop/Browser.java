package shop;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.net.CookieManager;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.Duration;

/** A visitor with cookies of their own. */
final class Browser {
    private final HttpClient http = HttpClient.newBuilder().cookieHandler(new CookieManager()).build();
    private final int port;

    Browser(int port) {
        this.port = port;
    }

    /** Is turned away first, so that logging in changes the id of a session that already exists. */
    Browser logIn(String name) {
        assertThat(isLoggedIn()).isFalse();
        post("/login?username=" + name + "&password=" + name);
        assertThat(isLoggedIn()).isTrue();
        return this;
    }

    boolean isLoggedIn() {
        return send("GET", "/cart").statusCode() == 200;
    }

    String get(String path) {
        return send("GET", path).body();
    }

    void post(String path) {
        send("POST", path);
    }

    private HttpResponse<String> send(String method, String path) {
        HttpRequest request = HttpRequest.newBuilder(URI.create("http://127.0.0.1:" + port + path))
                .method(method, HttpRequest.BodyPublishers.noBody())
                .timeout(Duration.ofSeconds(30))
                .build();
        try {
            HttpResponse<String> response = http.send(request, HttpResponse.BodyHandlers.ofString());
            assertThat(response.statusCode()).as("%s %s: %s", method, path, response.body()).isIn(200, 302);
            return response;
        } catch (IOException | InterruptedException error) {
            throw new IllegalStateException(error);
        }
    }
}
