package filbert.worker;

import com.hazelcast.aggregation.Aggregator;
import com.hazelcast.client.impl.spi.ClientPartitionService;
import com.hazelcast.internal.serialization.Data;
import com.hazelcast.internal.util.IterationType;
import com.hazelcast.internal.util.SortingUtil;
import com.hazelcast.map.impl.LazyMapEntry;
import com.hazelcast.projection.Projection;
import com.hazelcast.query.PartitionPredicate;
import com.hazelcast.query.Predicate;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Runs the parts of a query that need the user's classes, on the entries that a member sends. */
record Searches(Classes classes, Entries entries) {
    Outcome filter(Job job) {
        Predicate<Object, Object> predicate = classes.code(job.code().get(0), Predicate.class);
        Stream<LazyMapEntry<Object, Object>> all = entries.of(job).stream();
        if (predicate instanceof PartitionPredicate<Object, Object> within) {
            ClientPartitionService partitions = classes.client().getClientPartitionService();
            Set<Integer> wanted =
                within.getPartitionKeys().stream().map(partitions::getPartitionId).collect(Collectors.toSet());
            return keysOf(all.filter(entry -> wanted.contains(partitions.getPartitionId(entry.getKeyData())))
                .filter(within.getTarget()::apply));
        }
        return keysOf(all.filter(predicate::apply));
    }

    Outcome project(Job job) {
        Projection<Object, Object> projection = classes.code(job.code().get(0), Projection.class);
        return Outcome.of(entries.of(job).stream().map(projection::transform).map(classes::data).toList());
    }

    Outcome accumulate(Job job) {
        Aggregator<Object, Object> aggregator = classes.code(job.code().get(0), Aggregator.class);
        entries.of(job).forEach(aggregator::accumulate);
        aggregator.onAccumulationFinished();
        return Outcome.of(classes.data(aggregator), Outcome.Edit.NONE);
    }

    Outcome combine(Job job) {
        Aggregator<Object, Object> aggregator = classes.code(job.code().get(0), Aggregator.class);
        job.code().stream().skip(1).forEach(part -> aggregator.combine(classes.code(part, Aggregator.class)));
        aggregator.onCombinationFinished();
        return Outcome.of(classes.data(aggregator.aggregate()), Outcome.Edit.NONE);
    }

    /** The code is the comparator, and then the key and value after which the page begins. Each may be null. */
    @SuppressWarnings("rawtypes")
    Outcome sort(Job job) {
        List<Data> code = job.code();
        Comparator<Map.Entry> given = code.get(0) == null ? null : classes.code(code.get(0), Comparator.class);
        IterationType part = job.number() != 0 ? IterationType.VALUE : IterationType.KEY;
        Comparator<Map.Entry> order = (left, right) -> SortingUtil.compare(given, part, left, right);
        Map.Entry after = code.get(1) == null ? null : entries.of(job, code.get(1), code.get(2));
        return keysOf(entries.of(job).stream()
            .filter(entry -> after == null || order.compare(after, entry) < 0)
            .sorted(order));
    }

    private static Outcome keysOf(Stream<LazyMapEntry<Object, Object>> picked) {
        return Outcome.of(picked.map(LazyMapEntry::getKeyData).toList());
    }
}
