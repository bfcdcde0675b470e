package differential;

import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.TimeUnit;

/** The events that one side's listeners have heard since the last step. */
public final class Inbox {
    private record Event(String lane, String text) {}

    private final List<Event> events = new ArrayList<>();

    /** Order is compared within a lane, such as one listener's events for one key, but not between lanes. */
    public synchronized void add(String lane, String text) {
        events.add(new Event(lane, text));
        notifyAll();
    }

    /** Takes all events, once there are {@code count} of them or the time is up. */
    synchronized List<String> take(int count, Duration patience) throws InterruptedException {
        long deadline = System.nanoTime() + patience.toNanos();
        while (events.size() < count) {
            long left = deadline - System.nanoTime();
            if (left <= 0) {
                Patience.lose();
                break;
            }
            TimeUnit.NANOSECONDS.timedWait(this, left);
        }
        List<String> taken = events.stream()
                .sorted(Comparator.comparing(Event::lane))
                .map(event -> event.lane() + " " + event.text())
                .toList();
        events.clear();
        return taken;
    }
}
