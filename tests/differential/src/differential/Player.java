package differential;

import com.hazelcast.core.DistributedObject;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** Plays one side of an episode, a step at a time: {@link #start}, {@link #finish}, then {@link #withEvents}. */
final class Player<T extends DistributedObject> {
    private final String name;
    private final Grid grid;
    private final Scenario<T> scenario;
    private Caller caller;
    private Recorder recorder;
    private boolean writes;
    private Future<String> result;

    Player(String name, Grid grid, Scenario<T> scenario) {
        this.name = name;
        this.grid = grid;
        this.scenario = scenario;
        if (scenario.needsNewClients()) {
            grid.connectAnew();
        }
    }

    void start(long seed) {
        caller = grid.caller(seed);
        recorder = new Recorder();
        Scenario.Operation<T> operation = scenario.prepare(seed, caller, recorder);
        writes = operation.writes();
        result = caller.start(() -> scenario.perform(operation, grid.isHazelcast()));
    }

    Outcome finish() throws InterruptedException {
        try {
            return outcome(result.get(Patience.forAnswer().toMillis(), TimeUnit.MILLISECONDS), null);
        } catch (ExecutionException failure) {
            Throwable error = failure.getCause();
            return outcome(Outcome.THROWS + error.getClass().getSimpleName(), error.getMessage());
        } catch (TimeoutException timeout) {
            Patience.lose();
            caller.abandonCall();
            return outcome(Outcome.HANGS, null);
        }
    }

    /** Adds the events since the last step, of which there should be at least {@code count}. */
    Outcome withEvents(Outcome outcome, int count) throws InterruptedException {
        if (writes && scenario.hasListened()) {
            grid.flushEvents();
        }
        Duration patience = scenario.eventsDue() > 0 ? Patience.forAnswer() : Patience.forEvents();
        List<String> events = scenario.inbox.take(Math.max(count, scenario.eventsDue()), patience);
        if (grid.isHazelcast() && Deliberate.endsListeners(outcome.operation())) {
            scenario.renewListeners();
        }
        Outcome heard = outcome.with(
                Deliberate.ordersEvents(name, outcome.operation()) ? events : events.stream().sorted().toList());
        return grid.isHazelcast() ? heard.with(Deliberate.amend(name, heard)) : heard;
    }

    void cleanUp() {
        scenario.cleanUp(grid.caller(0).client());
    }

    private Outcome outcome(String text, String message) {
        return new Outcome(caller + " " + recorder.calls(), recorder.operation(), writes, text, message, List.of());
    }
}
