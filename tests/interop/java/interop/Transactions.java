package interop;

import static interop.Harness.scenario;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.hazelcast.map.IMap;
import com.hazelcast.transaction.TransactionContext;
import com.hazelcast.transaction.TransactionException;
import com.hazelcast.transaction.TransactionOptions;
import com.hazelcast.transaction.TransactionOptions.TransactionType;

/** How transactions meet other callers. The differential test has their calls one by one. */
final class Transactions {
    private Transactions() {}

    static void run() {
        scenario("Transaction", "a key that was read has changed", s -> {
            IMap<String, Integer> stock = s.client().getMap(s.name());
            for (TransactionType type : TransactionType.values()) {
                stock.set("nuts", 1);
                TransactionContext transaction =
                        s.client().newTransactionContext(new TransactionOptions().setTransactionType(type));
                transaction.beginTransaction();
                transaction.getMap(s.name()).set("bolts", transaction.getMap(s.name()).get("nuts"));
                stock.set("nuts", 2);
                assertThatThrownBy(transaction::commitTransaction).isInstanceOf(TransactionException.class);
                transaction.rollbackTransaction();
                assertThat(stock.get("bolts")).isNull();
            }
        });
        scenario("Transaction", "a timeout frees the keys", s -> {
            IMap<String, Integer> stock = s.client().getMap(s.name());
            TransactionContext transaction =
                    s.client().newTransactionContext(new TransactionOptions().setTimeout(1500, MILLISECONDS));
            transaction.beginTransaction();
            transaction.getMap(s.name()).set("nuts", 1);
            stock.set("nuts", 2);
            assertThatThrownBy(transaction::commitTransaction).isInstanceOf(TransactionException.class);
            transaction.rollbackTransaction();
            assertThat(stock.get("nuts")).isEqualTo(2);
        });
    }
}
