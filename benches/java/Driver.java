import com.hazelcast.client.HazelcastClient;
import com.hazelcast.client.config.ClientConfig;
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
import java.util.Map;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.IntFunction;

/**
 * Load from the official client: {@code Driver ADDRESS,... MAP KEYS VALUE_BYTES IN_FLIGHT}. Each line
 * of input is {@code get}, {@code put} or {@code executeOnKey} and some milliseconds, and is answered with
 * the operations done and the seconds taken.
 * Keys and values are those of {@code filbert bench}.
 */
public final class Driver {
    private final IMap<String, byte[]> map;
    private final int keys;
    private final int valueBytes;
    private final int inFlight;

    private Driver(IMap<String, byte[]> map, int keys, int valueBytes, int inFlight) {
        this.map = map;
        this.keys = keys;
        this.valueBytes = valueBytes;
        this.inFlight = inFlight;
    }

    public static void main(String[] args) throws IOException, InterruptedException {
        ClientConfig config = new ClientConfig().setProperty("hazelcast.logging.type", "none");
        config.getNetworkConfig().addAddress(args[0].split(",")).getAutoDetectionConfig().setEnabled(false);
        HazelcastInstance client = HazelcastClient.newHazelcastClient(config);
        try {
            int[] numbers = Arrays.stream(args, 2, 5).mapToInt(Integer::parseInt).toArray();
            Driver driver = new Driver(client.getMap(args[1]), numbers[0], numbers[1], numbers[2]);
            BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                String[] words = line.split(" ");
                driver.run(words[0], Long.parseLong(words[1]) * 1_000_000);
            }
        } finally {
            client.shutdown();
        }
    }

    private void run(String name, long nanoseconds) throws InterruptedException {
        IntFunction<CompletionStage<Void>> operation = switch (name) {
            case "get" -> this::get;
            case "put" -> this::put;
            default -> this::execute;
        };
        Semaphore room = new Semaphore(inFlight);
        AtomicReference<Throwable> failure = new AtomicReference<>();
        long began = System.nanoTime();
        long operations = 0;
        for (; System.nanoTime() - began < nanoseconds; operations++) {
            room.acquire();
            int key = ThreadLocalRandom.current().nextInt(keys);
            // On the thread that has the reply, which spares a hand-off.
            operation.apply(key).whenCompleteAsync((done, error) -> {
                failure.compareAndSet(null, error);
                room.release();
            }, Runnable::run);
        }
        room.acquire(inFlight);
        if (failure.get() != null) {
            throw new IllegalStateException(failure.get());
        }
        System.out.println("done " + operations + " " + (System.nanoTime() - began) / 1e9);
    }

    private CompletionStage<Void> get(int key) {
        return map.getAsync(text(key)).thenAcceptAsync(value -> {
            if (!Arrays.equals(value, value(key, ByteBuffer.wrap(value).order(ByteOrder.LITTLE_ENDIAN).getLong()))) {
                throw new IllegalStateException(text(key) + " has a value that was never stored");
            }
        }, Runnable::run);
    }

    private CompletionStage<Void> put(int key) {
        return map.setAsync(text(key), value(key, ThreadLocalRandom.current().nextLong()));
    }

    private CompletionStage<Void> execute(int key) {
        return map.submitToKey(text(key), new Advance());
    }

    /** Adds 1 to each word of a value, which makes it another that {@link #put} might have stored. */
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
