package filbert.worker;

import com.hazelcast.core.IFunction;
import com.hazelcast.core.ReadOnly;
import com.hazelcast.map.EntryProcessor;
import com.hazelcast.map.impl.LazyMapEntry;
import java.util.concurrent.Callable;

/** Runs entry processors, functions of atomic values, and executors' tasks. */
record Functions(Classes classes, Entries entries) {
    Outcome process(Job job) {
        EntryProcessor<Object, Object, Object> processor = classes.code(job.code().get(0), EntryProcessor.class);
        LazyMapEntry<Object, Object> entry = entries.toProcess(job);
        Object result = processor.process(entry);
        if (entry.isModified() && processor instanceof ReadOnly) {
            throw new UnsupportedOperationException(processor.getClass().getName() + " is ReadOnly, and yet it wrote");
        }
        return Outcome.of(classes.data(result), editOf(entry));
    }

    Outcome apply(Job job) {
        IFunction<Object, Object> function = classes.code(job.code().get(0), IFunction.class);
        return Outcome.of(classes.data(function.apply(classes.object(job.values().get(0)))), Outcome.Edit.NONE);
    }

    /** A task that is of both kinds is a {@code Runnable}, as it is in Hazelcast. */
    Outcome run(Job job) throws Exception {
        Object task = classes.object(job.code().get(0));
        if (task instanceof Runnable runnable) {
            runnable.run();
            return Outcome.of(null, Outcome.Edit.NONE);
        }
        if (task instanceof Callable<?> callable) {
            return Outcome.of(classes.data(callable.call()), Outcome.Edit.NONE);
        }
        throw new Declined("in this worker it is neither a Runnable nor a Callable", null);
    }

    private Outcome.Edit editOf(LazyMapEntry<Object, Object> entry) {
        if (!entry.isModified()) {
            return Outcome.Edit.NONE;
        }
        if (entry.hasNullValue()) {
            return Outcome.Edit.REMOVE;
        }
        return new Outcome.Edit(
            entry.isChangeExpiryOnUpdate() ? Outcome.Edit.Kind.PUT : Outcome.Edit.Kind.PUT_KEEPING_EXPIRY,
            classes.data(entry.getValue()),
            entry.getNewTtl() == 0 ? Outcome.Edit.FOREVER : entry.getNewTtl());
    }
}
