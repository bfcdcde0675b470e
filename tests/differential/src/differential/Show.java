package differential;

import com.hazelcast.aggregation.Aggregator;
import com.hazelcast.core.HazelcastJsonValue;
import com.hazelcast.projection.Projection;
import com.hazelcast.query.PagingPredicate;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.UUID;

/** Values as the text that is compared and printed. It keeps types apart: 1, 1L, 1.0 and "1" all differ. */
public final class Show {
    private static final int LONGEST_STRING = 100;

    private Show() {}

    /** Text that is shown as it is, without a string's quotes. */
    public record Text(String text) {
        @Override
        public String toString() {
            return text;
        }
    }

    public static String of(Object value) {
        if (value instanceof String string) {
            return string.length() > LONGEST_STRING
                    ? "text(" + string.length() + " characters, hash " + string.hashCode() + ")"
                    : '"' + string + '"';
        } else if (value instanceof Long) {
            return value + "L";
        } else if (value instanceof Number && !(value instanceof Integer || value instanceof Double)) {
            return value.getClass().getSimpleName() + "(" + value + ")";
        } else if (value instanceof HazelcastJsonValue) {
            return "json" + value;
        } else if (value instanceof UUID) {
            return "id";
        } else if (value instanceof Aggregator || value instanceof Projection || value instanceof PagingPredicate) {
            return value.getClass().getSimpleName();
        } else if (value instanceof Map.Entry<?, ?> entry) {
            return of(entry.getKey()) + "=" + of(entry.getValue());
        } else if (value instanceof Map<?, ?> map) {
            return of(map.entrySet());
        } else if (value instanceof Object[] array) {
            return of(Arrays.asList(array));
        } else if (value instanceof Collection<?> items) {
            return each(items).toString();
        }
        return value != null && value.getClass().isSynthetic() ? "lambda" : String.valueOf(value);
    }

    static List<String> each(Iterable<?> items) {
        List<String> shown = new ArrayList<>();
        items.forEach(item -> shown.add(of(item)));
        return shown;
    }
}
