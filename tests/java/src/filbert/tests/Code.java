package filbert.tests;

import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.core.HazelcastInstanceAware;
import com.hazelcast.map.EntryProcessor;
import java.io.Serializable;
import java.util.Map;
import java.util.concurrent.Callable;

/** An application's classes that several tests use. */
final class Code {
    private Code() {
    }

    /** Adds to a number, which is zero if it is missing, and returns the sum. */
    record Add<K>(int amount) implements EntryProcessor<K, Integer, Integer> {
        @Override
        public Integer process(Map.Entry<K, Integer> entry) {
            int sum = (entry.getValue() == null ? 0 : entry.getValue()) + amount;
            entry.setValue(sum);
            return sum;
        }
    }

    /** Returns the name of the client that runs it. */
    static final class WhoRuns implements EntryProcessor<String, Integer, String>, Callable<String>,
            HazelcastInstanceAware {
        private static final long serialVersionUID = 1;
        private transient HazelcastInstance instance;

        @Override
        public void setHazelcastInstance(HazelcastInstance instance) {
            this.instance = instance;
        }

        @Override
        public String call() {
            return instance.getName();
        }

        @Override
        public String process(Map.Entry<String, Integer> entry) {
            return call();
        }
    }

    record Person(String name, int age) implements Serializable {
        /** An attribute that has no field, so only Java can read it. */
        public int getYears() {
            return age;
        }
    }

    public static final class OutOfStock extends RuntimeException {
        private static final long serialVersionUID = 1;

        public OutOfStock(String message) {
            super(message);
        }
    }
}
