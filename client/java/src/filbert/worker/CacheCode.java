package filbert.worker;

import com.hazelcast.client.impl.protocol.ClientMessage;
import com.hazelcast.client.impl.protocol.codec.custom.CacheConfigHolderCodec;
import com.hazelcast.client.impl.protocol.codec.holder.CacheConfigHolder;
import com.hazelcast.internal.nio.IOUtil;
import com.hazelcast.internal.serialization.Data;
import java.io.Closeable;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;
import javax.cache.Cache;
import javax.cache.configuration.Factory;
import javax.cache.expiry.Duration;
import javax.cache.expiry.ExpiryPolicy;
import javax.cache.integration.CacheLoader;
import javax.cache.integration.CacheLoaderException;
import javax.cache.integration.CacheWriter;
import javax.cache.integration.CacheWriterException;

/** One cache's loader, writer and expiry policy. Each is made when it is first needed. */
final class CacheCode {
    private static final int FRAME_HEADER = Integer.BYTES + Short.BYTES;

    private final Data stored;
    private final CacheConfigHolder config;
    private final Lazy<CacheLoader<Object, Object>> loader;
    private final Lazy<CacheWriter<Object, Object>> writer;
    private final Lazy<ExpiryPolicy> policy;

    /** They are in the order of their numbers. */
    enum Occasion { CREATION, ACCESS, UPDATE }

    CacheCode(Classes classes, Data stored) {
        this.stored = stored;
        config = read(stored);
        loader = made(classes, config.getCacheLoaderFactory());
        writer = made(classes, config.getCacheWriterFactory());
        policy = made(classes, config.getExpiryPolicyFactory());
    }

    boolean isOf(Data other) {
        return Arrays.equals(stored.toByteArray(), other.toByteArray());
    }

    boolean readsThrough() {
        return config.isReadThrough() && config.getCacheLoaderFactory() != null;
    }

    List<Object> load(List<Object> keys) {
        CacheLoader<Object, Object> source = loader.get();
        try {
            return Batches.load(keys, source::load, source::loadAll).toList();
        } catch (Exception failure) {
            throw failure instanceof CacheLoaderException own ? own : new CacheLoaderException(failure);
        }
    }

    /** It does nothing unless the cache writes through. */
    void store(List<Object> keys, List<Object> values) {
        if (!config.isWriteThrough() || config.getCacheWriterFactory() == null) {
            return;
        }
        CacheWriter<Object, Object> sink = writer.get();
        try {
            Batches.of(keys, values)
                .write((key, value) -> sink.write(new CacheEntry(this, key, value)), all -> {
                    List<Cache.Entry<?, ?>> entries = new ArrayList<>();
                    all.forEach((key, value) -> entries.add(new CacheEntry(this, key, value)));
                    sink.writeAll(entries);
                })
                .delete(sink::delete, sink::deleteAll);
        } catch (Exception failure) {
            throw failure instanceof CacheWriterException own ? own : new CacheWriterException(failure);
        }
    }

    /**
     * The milliseconds for which an entry is now to live, or null to leave that as it is. JCache says that a policy
     * that throws is treated as one with no opinion.
     *
     * @param given overrides the cache's policy, unless it is null
     */
    Long expiry(ExpiryPolicy given, Occasion occasion) {
        ExpiryPolicy asked = given == null ? policy.get() : given;
        try {
            Duration duration = switch (occasion) {
                case CREATION -> asked.getExpiryForCreation();
                case ACCESS -> asked.getExpiryForAccess();
                case UPDATE -> asked.getExpiryForUpdate();
            };
            if (duration == null) {
                return null;
            }
            return duration.isEternal() ? Outcome.Edit.FOREVER : duration.getAdjustedTime(0);
        } catch (RuntimeException failure) {
            return null;
        }
    }

    void close() {
        Stream.of(loader, writer, policy).forEach(lazy -> lazy.ifMade(part -> {
            if (part instanceof Closeable closeable) {
                IOUtil.closeResource(closeable);
            }
        }));
    }

    private static <T> Lazy<T> made(Classes classes, Data factory) {
        return new Lazy<>(() -> classes.prepared(classes.<Factory<T>>code(factory, Factory.class).create()));
    }

    /** The member keeps a configuration as the frames in which a client sent it. */
    private static CacheConfigHolder read(Data stored) {
        ByteBuffer bytes = ByteBuffer.wrap(stored.toByteArray()).order(ByteOrder.LITTLE_ENDIAN);
        ClientMessage frames = ClientMessage.createForEncode();
        while (bytes.hasRemaining()) {
            byte[] content = new byte[bytes.getInt() - FRAME_HEADER];
            int flags = Short.toUnsignedInt(bytes.getShort());
            bytes.get(content);
            frames.add(new ClientMessage.Frame(content, flags));
        }
        return CacheConfigHolderCodec.decode(frames.frameIterator());
    }
}
