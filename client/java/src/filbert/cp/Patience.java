package filbert.cp;

import java.util.concurrent.TimeUnit;

/** A timeout that goes on running when a request is made again under a new session. */
final class Patience {
    private final long start = System.nanoTime();
    private final long millis;

    Patience(long time, TimeUnit unit) {
        millis = Math.max(0, unit.toMillis(time));
    }

    long millisLeft() {
        return Math.max(0, millis - TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - start));
    }
}
