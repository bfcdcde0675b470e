package differential;

import com.hazelcast.core.DistributedObject;
import com.hazelcast.core.HazelcastInstance;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.ExecutionException;
import java.util.function.BiFunction;
import java.util.function.BiPredicate;

/**
 * The operations on one object, on one side. A subclass declares them in its constructor, each with
 * a weight, and draws their arguments from {@link #dice}. No operation may wait for another.
 */
public abstract class Scenario<T extends DistributedObject> {
    /** An operation whose result is compared. A future is waited for. */
    public interface Call<T> {
        Object on(T object) throws Exception;
    }

    /** An operation without a result. */
    public interface Action<T> {
        void on(T object) throws Exception;
    }

    /** One of the declared operations. */
    record Operation<T>(boolean writes, Call<T> call) {}

    /** A listener, which can be added again just as it was. */
    private final class Registration {
        final HazelcastInstance client = caller.client();
        final String label = "listener" + ++listenersAdded;
        final long seed = dice.below(Integer.MAX_VALUE);
        UUID id;

        void add(T object) {
            dice.reseed(seed);
            id = addListener.apply(object, label);
        }

        void remove() {
            removeListener.test(open.apply(client, name), id);
        }
    }

    protected final Dice dice;
    protected final Inbox inbox = new Inbox();

    private final String name;
    private final Class<? super T> type;
    private final BiFunction<HazelcastInstance, String, T> open;
    private final List<Operation<T>> operations = new ArrayList<>();
    private final List<Registration> registrations = new ArrayList<>();
    private BiFunction<T, String, UUID> addListener;
    private BiPredicate<T, UUID> removeListener;
    private int listenersAdded;
    private int eventsDue;
    private Caller caller;
    private Recorder recorder;

    protected Scenario(Stage stage, Class<? super T> type, BiFunction<HazelcastInstance, String, T> open) {
        this.dice = stage.dice();
        this.name = stage.name();
        this.type = type;
        this.open = open;
    }

    /** Declares an operation that changes nothing, so that the episode can go on if it differs. */
    protected final void reads(int weight, Call<T> call) {
        operations.addAll(Collections.nCopies(weight, new Operation<>(false, call)));
    }

    protected final void writes(int weight, Call<T> call) {
        operations.addAll(Collections.nCopies(weight, new Operation<>(true, call)));
    }

    protected final void does(int weight, Action<T> action) {
        writes(weight, object -> {
            action.on(object);
            return new Show.Text("done");
        });
    }

    /** Declares that listeners come and go. {@code add} is given a label for the new listener's events. */
    protected final void listens(int weight, BiFunction<T, String, UUID> add, BiPredicate<T, UUID> remove) {
        addListener = add;
        removeListener = remove;
        does(weight, object -> {
            Registration registration = new Registration();
            registration.add(object);
            registrations.add(registration);
        });
        writes(1, object -> remove.test(object, forgetAnyListener()));
    }

    /** Has this step wait for events that come later than {@link Grid#flushEvents} can tell. */
    protected final void expectEvents(int count) {
        eventsDue = count;
    }

    protected final int listeners() {
        return registrations.size();
    }

    protected final Caller caller() {
        return caller;
    }

    /** Adds what the calls' arguments do not show to the step's description. */
    protected final void note(String text) {
        recorder.note(text);
    }

    /** Whether each episode must have new clients. The stage's client then serves only to set up. */
    protected boolean needsNewClients() {
        return false;
    }

    /** Removes what the episode has left in the cluster. */
    protected void cleanUp(HazelcastInstance client) {
        registrations.forEach(Registration::remove);
        open.apply(client, name).destroy();
    }

    final Operation<T> prepare(long seed, Caller nextCaller, Recorder nextRecorder) {
        dice.reseed(seed);
        caller = nextCaller;
        recorder = nextRecorder;
        eventsDue = 0;
        return dice.among(operations);
    }

    final String perform(Operation<T> operation, boolean onHazelcast) throws Exception {
        T object = recorder.watch(type, open.apply(caller.client(), name), onHazelcast, listeners() > 0);
        Object result = operation.call().on(object);
        try {
            return Show.of(result instanceof CompletionStage<?> future ? future.toCompletableFuture().get() : result);
        } catch (ExecutionException error) {
            throw error.getCause() instanceof Exception cause ? cause : error;
        }
    }

    final void renewListeners() {
        for (Registration registration : registrations) {
            registration.remove();
            registration.add(open.apply(registration.client, name));
        }
    }

    final boolean hasListened() {
        return listenersAdded > 0;
    }

    final int eventsDue() {
        return eventsDue;
    }

    /** The id of one of the calling client's listeners, or an unknown id if it has none. */
    private UUID forgetAnyListener() {
        List<Registration> own = registrations.stream().filter(each -> each.client == caller.client()).toList();
        if (own.isEmpty()) {
            return new UUID(0, 0);
        }
        Registration registration = dice.among(own);
        registrations.remove(registration);
        note(registration.label);
        return registration.id;
    }
}
