package differential;

import java.time.Duration;

/** How long to wait. Once a wait has run out the test has failed, and the remaining waits are short. */
final class Patience {
    static final Duration FULL = Duration.ofSeconds(30);

    private static volatile boolean lost;

    private Patience() {}

    static Duration forAnswer() {
        return lost ? Duration.ofSeconds(3) : FULL;
    }

    static Duration forEvents() {
        return lost ? Duration.ofMillis(200) : FULL.dividedBy(3);
    }

    static void lose() {
        lost = true;
    }
}
