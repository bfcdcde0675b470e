import com.hazelcast.client.HazelcastClient;
import com.hazelcast.client.config.ClientConfig;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.sql.SqlResult;
import com.hazelcast.sql.SqlRow;
import com.hazelcast.transaction.TransactionalMap;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadLocalRandom;

/**
 * Transactions and SQL from the official client's blocking calls: {@code Shop ADDRESS,...}. Each line of input is an
 * operation, a number of threads and some milliseconds, and is answered with the operations done and the seconds taken.
 * The tables are those that {@code rows/shop.rs} fills.
 */
public final class Shop {
    private static final int ACCOUNTS = 100_000;
    private static final int ORDERS = 1_000_000;
    private static final String JSON = " TYPE IMap OPTIONS ('keyFormat' = 'int', 'valueFormat' = 'json-flat')";

    private final HazelcastInstance client;

    private Shop(HazelcastInstance client) {
        this.client = client;
    }

    public static void main(String[] args) throws IOException, InterruptedException, ExecutionException {
        ClientConfig config = new ClientConfig().setProperty("hazelcast.logging.type", "none");
        config.getNetworkConfig().addAddress(args[0].split(",")).getAutoDetectionConfig().setEnabled(false);
        Shop shop = new Shop(HazelcastClient.newHazelcastClient(config));
        try {
            BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                String[] words = line.split(" ");
                repeat(shop.operation(words[0]), Integer.parseInt(words[1]), Long.parseLong(words[2]) * 1_000_000);
            }
        } finally {
            shop.client.shutdown();
        }
    }

    private Runnable operation(String name) {
        return switch (name) {
            case "transfer" -> this::transfer;
            case "audit" -> () -> expect(0, client.<Integer, Long>getMap("accounts").values().stream()
                    .mapToLong(Long::longValue).sum());
            case "map" -> this::createMappings;
            case "filter" -> () -> expect(ORDERS / 1000, sum("SELECT 1, __key FROM orders WHERE amount = 7"));
            case "group" -> () -> expect(ORDERS, sum("SELECT COUNT(*), SUM(amount) FROM orders GROUP BY shop"));
            case "join" -> () -> expect(ORDERS,
                    sum("SELECT COUNT(*) FROM orders o JOIN shops s ON o.shop = s.__key GROUP BY s.region"));
            case "lookup" -> () -> {
                int key = ThreadLocalRandom.current().nextInt(ORDERS);
                expect(key % 1000, sum("SELECT amount FROM orders WHERE __key = ?", key));
            };
            default -> throw new IllegalArgumentException(name);
        };
    }

    /** The keys are taken in order, so that neither system meets a deadlock. */
    private void transfer() {
        int from = ThreadLocalRandom.current().nextInt(ACCOUNTS / 2);
        int to = ThreadLocalRandom.current().nextInt(ACCOUNTS / 2, ACCOUNTS);
        client.executeTransaction(transaction -> {
            TransactionalMap<Integer, Long> accounts = transaction.getMap("accounts");
            accounts.set(from, Objects.requireNonNullElse(accounts.getForUpdate(from), 0L) - 1);
            accounts.set(to, Objects.requireNonNullElse(accounts.getForUpdate(to), 0L) + 1);
            return null;
        });
    }

    private void createMappings() {
        client.getSql().executeUpdate("CREATE MAPPING orders (__key INT, shop INT, amount INT, note VARCHAR)" + JSON);
        client.getSql().executeUpdate("CREATE MAPPING shops (__key INT, region VARCHAR)" + JSON);
    }

    /** Adds up the first column. */
    private long sum(String query, Object... parameters) {
        long sum = 0;
        try (SqlResult rows = client.getSql().execute(query, parameters)) {
            for (SqlRow row : rows) {
                sum += row.<Number>getObject(0).longValue();
            }
        }
        return sum;
    }

    private static void expect(long expected, long found) {
        if (found != expected) {
            throw new IllegalStateException("expected " + expected + ", but found " + found);
        }
    }

    /** Each thread does it at least once. */
    private static void repeat(Runnable operation, int threads, long nanoseconds)
            throws InterruptedException, ExecutionException {
        long began = System.nanoTime();
        Callable<Long> caller = () -> {
            long done = 0;
            do {
                operation.run();
                done++;
            } while (System.nanoTime() - began < nanoseconds);
            return done;
        };
        ExecutorService pool = Executors.newFixedThreadPool(threads);
        try {
            long operations = 0;
            for (Future<Long> done : pool.invokeAll(Collections.nCopies(threads, caller))) {
                operations += done.get();
            }
            System.out.println("done " + operations + " " + (System.nanoTime() - began) / 1e9);
        } finally {
            pool.shutdown();
        }
    }
}
