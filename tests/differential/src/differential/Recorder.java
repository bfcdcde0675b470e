package differential;

import com.hazelcast.aggregation.Aggregator;
import com.hazelcast.projection.Projection;
import com.hazelcast.query.Predicate;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Proxy;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.Stream;

/** Writes down the calls of one step, so that no operation has to describe itself. */
final class Recorder {
    private final List<String> calls = new CopyOnWriteArrayList<>();
    private volatile String operation = "nothing";

    /** Wraps a client's proxy in one that records, and on Hazelcast makes {@link Deliberate#equivalent} calls. */
    @SuppressWarnings("unchecked")
    <T> T watch(Class<? super T> type, T target, boolean onHazelcast, boolean listening) {
        return (T) Proxy.newProxyInstance(type.getClassLoader(), new Class<?>[] {type}, (proxy, method, args) -> {
            String call = method.getName() + "/" + method.getParameterCount();
            record(method.getName(), call, args == null ? new Object[0] : args);
            Callable<Object> equivalent = onHazelcast ? Deliberate.equivalent(target, call, args, listening) : null;
            try {
                return equivalent == null ? method.invoke(target, args) : equivalent.call();
            } catch (InvocationTargetException error) {
                throw error.getCause();
            }
        });
    }

    void note(String text) {
        calls.add(text);
    }

    String calls() {
        return String.join("; ", calls);
    }

    /** The last call, with only those arguments that make it a different kind of call. */
    String operation() {
        return operation;
    }

    private void record(String method, String call, Object[] args) {
        calls.add(method + "(" + String.join(", ", Show.each(Arrays.asList(args))) + ")");
        operation = call + Stream.of(args)
                .filter(arg -> arg instanceof Predicate || arg instanceof Aggregator || arg instanceof Projection)
                .findFirst()
                .map(arg -> " " + arg.getClass().getSimpleName())
                .orElse("");
    }
}
