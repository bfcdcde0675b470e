import com.hazelcast.client.HazelcastClient;
import com.hazelcast.client.config.ClientConfig;
import com.hazelcast.config.NearCacheConfig;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.EntryProcessor;
import com.hazelcast.map.IMap;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Collections;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.IntConsumer;
import java.util.function.IntFunction;
import java.util.stream.IntStream;

/**
 * Load from the official client: {@code Driver ADDRESS,... MAP KEYS VALUE_BYTES IN_FLIGHT [USER PASSWORD]}. Each line
 * of input is an operation, a number of threads and some milliseconds, and is answered with the operations done and the
 * seconds taken. {@code get}, {@code put} and {@code nearGet} block. {@code getAsync}, {@code putAsync} and
 * {@code executeOnKey} keep {@code IN_FLIGHT} calls under way on each thread.
 * Keys and values are those of {@code filbert bench}.
 */
public final class Driver {
    /** The map that has a near cache, and how many keys it has. */
    private static final String NEAR = "near";
    private static final int NEAR_KEYS = 5_000;

    private final HazelcastInstance client;
    private final IMap<String, byte[]> map;
    private final int keys;
    private final int valueBytes;
    private final int inFlight;

    private Driver(HazelcastInstance client, String map, int keys, int valueBytes, int inFlight) {
        this.client = client;
        this.map = client.getMap(map);
        this.keys = keys;
        this.valueBytes = valueBytes;
        this.inFlight = inFlight;
    }

    public static void main(String[] args) throws IOException, InterruptedException, ExecutionException {
        ClientConfig config = new ClientConfig().setProperty("hazelcast.logging.type", "none");
        config.getNetworkConfig().addAddress(args[0].split(",")).getAutoDetectionConfig().setEnabled(false);
        config.addNearCacheConfig(new NearCacheConfig(NEAR));
        if (args.length > 5) {
            config.getSecurityConfig().setUsernamePasswordIdentityConfig(args[5], args[6]);
        }
        HazelcastInstance client = HazelcastClient.newHazelcastClient(config);
        ExecutorService pool = Executors.newCachedThreadPool();
        try {
            int[] numbers = Arrays.stream(args, 2, 5).mapToInt(Integer::parseInt).toArray();
            Driver driver = new Driver(client, args[1], numbers[0], numbers[1], numbers[2]);
            BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                String[] words = line.split(" ");
                long began = System.nanoTime();
                Callable<Long> caller = driver.caller(words[0], began + Long.parseLong(words[2]) * 1_000_000);
                long operations = 0;
                for (Future<Long> count : pool.invokeAll(Collections.nCopies(Integer.parseInt(words[1]), caller))) {
                    operations += count.get();
                }
                System.out.println("done " + operations + " " + (System.nanoTime() - began) / 1e9);
            }
        } finally {
            pool.shutdownNow();
            client.shutdown();
        }
    }

    /** What one thread does until the deadline. It returns how many operations that was. */
    private Callable<Long> caller(String operation, long deadline) {
        return switch (operation) {
            case "get" -> () -> block(deadline, keys, key -> check(key, map.get(text(key))));
            case "put" -> () -> block(deadline, keys, key -> map.set(text(key), fresh(key)));
            case "nearGet" -> () -> readNear(deadline);
            case "getAsync" -> () -> pipeline(deadline,
                    key -> map.getAsync(text(key)).thenAcceptAsync(value -> check(key, value), Runnable::run));
            case "putAsync" -> () -> pipeline(deadline, key -> map.setAsync(text(key), fresh(key)));
            case "executeOnKey" -> () -> pipeline(deadline, key -> map.submitToKey(text(key), new Advance()));
            default -> throw new IllegalArgumentException(operation);
        };
    }

    private static long block(long deadline, int keys, IntConsumer operation) {
        long operations = 0;
        for (; System.nanoTime() - deadline < 0; operations++) {
            operation.accept(ThreadLocalRandom.current().nextInt(keys));
        }
        return operations;
    }

    /** A hit is so quick that the keys are made beforehand, and the clock is read once for each pass over them. */
    private long readNear(long deadline) {
        IMap<String, byte[]> near = client.getMap(NEAR);
        String[] texts = IntStream.range(0, NEAR_KEYS).mapToObj(Driver::text).toArray(String[]::new);
        long operations = 0;
        for (; System.nanoTime() - deadline < 0; operations += texts.length) {
            for (String text : texts) {
                if (near.get(text).length != valueBytes) {
                    throw new IllegalStateException(text + " has a value that was never stored");
                }
            }
        }
        return operations;
    }

    private long pipeline(long deadline, IntFunction<CompletionStage<Void>> operation) throws InterruptedException {
        Semaphore room = new Semaphore(inFlight);
        AtomicReference<Throwable> failure = new AtomicReference<>();
        long operations = block(deadline, keys, key -> {
            room.acquireUninterruptibly();
            // On the thread that has the reply, which spares a hand-off.
            operation.apply(key).whenCompleteAsync((done, error) -> {
                failure.compareAndSet(null, error);
                room.release();
            }, Runnable::run);
        });
        room.acquire(inFlight);
        if (failure.get() != null) {
            throw new IllegalStateException(failure.get());
        }
        return operations;
    }

    private void check(int key, byte[] value) {
        if (!Arrays.equals(value, value(key, ByteBuffer.wrap(value).order(ByteOrder.LITTLE_ENDIAN).getLong()))) {
            throw new IllegalStateException(text(key) + " has a value that was never stored");
        }
    }

    private byte[] fresh(int key) {
        return value(key, ThreadLocalRandom.current().nextLong());
    }

    /** Adds 1 to each word of a value, which makes it another that a put might have stored. */
    private static final class Advance implements EntryProcessor<String, byte[], Void> {
        private static final long serialVersionUID = 1;

        @Override
        public Void process(Map.Entry<String, byte[]> entry) {
            ByteBuffer value = ByteBuffer.wrap(entry.getValue()).order(ByteOrder.LITTLE_ENDIAN);
            for (int at = 0; at + Long.BYTES <= value.limit(); at += Long.BYTES) {
                value.putLong(at, value.getLong(at) + 1);
            }
            entry.setValue(value.array());
            return null;
        }
    }

    private byte[] value(int key, long first) {
        ByteBuffer value = ByteBuffer.allocate(valueBytes).order(ByteOrder.LITTLE_ENDIAN);
        for (long word = first; value.remaining() >= Long.BYTES; word += key + 1L) {
            value.putLong(word);
        }
        return value.array();
    }

    private static String text(int key) {
        String digits = Integer.toString(key);
        return "key:000000000000".substring(0, 16 - digits.length()) + digits;
    }
}
