package filbert.worker;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;

/** A job's keys as calls of a loader or a store, which has one method for a single key and another for many. */
record Batches(Map<Object, Object> written, List<Object> deleted) {
    /** The value of each key, or null. */
    static Stream<Object> load(List<Object> keys, UnaryOperator<Object> one,
        Function<List<Object>, Map<Object, Object>> many) {
        if (keys.size() == 1) {
            return keys.stream().map(one);
        }
        Map<Object, Object> found = many.apply(new ArrayList<>(keys));
        return keys.stream().map(key -> found == null ? null : found.get(key));
    }

    /** A key without a value is deleted. */
    static Batches of(List<Object> keys, List<Object> values) {
        Batches batches = new Batches(new LinkedHashMap<>(), new ArrayList<>());
        for (int index = 0; index < keys.size(); index++) {
            if (values.get(index) == null) {
                batches.deleted.add(keys.get(index));
            } else {
                batches.written.put(keys.get(index), values.get(index));
            }
        }
        return batches;
    }

    Batches write(BiConsumer<Object, Object> one, Consumer<Map<Object, Object>> many) {
        if (written.size() > 1) {
            many.accept(written);
        } else {
            written.forEach(one);
        }
        return this;
    }

    void delete(Consumer<Object> one, Consumer<List<Object>> many) {
        if (deleted.size() > 1) {
            many.accept(deleted);
        } else {
            deleted.forEach(one);
        }
    }
}
