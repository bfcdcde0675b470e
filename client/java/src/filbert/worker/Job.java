package filbert.worker;

import com.hazelcast.client.impl.protocol.ClientMessage;
import com.hazelcast.client.impl.protocol.codec.builtin.DataCodec;
import com.hazelcast.client.impl.protocol.codec.builtin.FixedSizeTypesCodec;
import com.hazelcast.client.impl.protocol.codec.builtin.ListMultiFrameCodec;
import com.hazelcast.client.impl.protocol.codec.builtin.StringCodec;
import com.hazelcast.internal.serialization.Data;
import java.util.List;

/**
 * One piece of work from a member. {@code wire/job.rs} in the protocol crate has the other end.
 *
 * @param number what the kind needs besides the lists, such as whether the key is locked
 * @param store the map's setting {@code store}; it is empty for a cache, whose configuration is the first code
 * @param extractors the map's setting {@code extractors}
 */
record Job(long id, Kind kind, int number, String name, String store, String extractors,
    List<Data> code, List<Data> keys, List<Data> values) {

    static final int JOB = 0xD20002;
    static final int ABANDON = 0xD20003;
    private static final int ID_OFFSET = ClientMessage.PARTITION_ID_FIELD_OFFSET + Integer.BYTES;
    private static final int KIND_OFFSET = ID_OFFSET + Long.BYTES;
    private static final int NUMBER_OFFSET = KIND_OFFSET + Integer.BYTES;

    /** They are in the order of their numbers. */
    enum Kind {
        PROCESS, LOAD, LIST_KEYS, STORE, FILTER, PROJECT, ACCUMULATE, COMBINE, SORT, APPLY, RUN, INVOKE, EXPIRY, CLOSE
    }

    static long idOf(ClientMessage message) {
        return FixedSizeTypesCodec.decodeLong(message.getStartFrame().content, ID_OFFSET);
    }

    static Job read(ClientMessage message) {
        ClientMessage.ForwardFrameIterator frames = message.frameIterator();
        byte[] fixed = frames.next().content;
        int kind = FixedSizeTypesCodec.decodeInt(fixed, KIND_OFFSET);
        if (kind >= Kind.values().length) {
            throw new Declined("the jar `filbert-java` is older than the cluster", null);
        }
        return new Job(idOf(message), Kind.values()[kind], FixedSizeTypesCodec.decodeInt(fixed, NUMBER_OFFSET),
            StringCodec.decode(frames), StringCodec.decode(frames), StringCodec.decode(frames),
            list(frames), list(frames), list(frames));
    }

    /** Whether it is meant to change something outside the grid, and so cannot be declined once it has begun. */
    boolean hasSideEffects() {
        return kind == Kind.STORE || kind == Kind.RUN || kind == Kind.INVOKE;
    }

    private static List<Data> list(ClientMessage.ForwardFrameIterator frames) {
        return ListMultiFrameCodec.decodeContainsNullable(frames, DataCodec::decode);
    }
}
