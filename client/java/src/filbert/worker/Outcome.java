package filbert.worker;

import com.hazelcast.client.impl.protocol.ClientMessage;
import com.hazelcast.client.impl.protocol.codec.builtin.CodecUtil;
import com.hazelcast.client.impl.protocol.codec.builtin.DataCodec;
import com.hazelcast.client.impl.protocol.codec.builtin.ListMultiFrameCodec;
import com.hazelcast.client.impl.protocol.codec.builtin.StringCodec;
import com.hazelcast.internal.serialization.Data;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;

/** A worker's answer to a job. The member applies the edit, if the job still has the key. */
record Outcome(Status status, List<Data> values, Edit edit, Throwable failure) {
    static final Outcome NOTHING = of(List.of());

    private static final int FINISH = 0xD20100;
    private static final int MOST_CAUSES = 8;
    private static final int LONGEST_MESSAGE = 4096;
    private static final int LARGEST_OUTCOME = 32 << 20;

    /** They are in the order of their numbers. */
    enum Status { DONE, DECLINED, THREW }

    /** @param ttl in milliseconds; a negative one is the map's default */
    record Edit(Kind kind, Data value, long ttl) {
        static final long FOREVER = Long.MAX_VALUE;
        static final Edit NONE = new Edit(Kind.NONE, null, -1);
        static final Edit REMOVE = new Edit(Kind.REMOVE, null, -1);

        /** They are in the order of their numbers. */
        enum Kind { NONE, PUT, PUT_KEEPING_EXPIRY, REMOVE, RETIME }
    }

    static Outcome of(List<Data> values) {
        return new Outcome(Status.DONE, values, Edit.NONE, null);
    }

    /** As many of the values as are sure to fit, and at least one. The member asks again for the others. */
    static Outcome ofFirst(Stream<Data> values) {
        List<Data> first = new ArrayList<>();
        long size = 0;
        for (Data value : values.toList()) {
            size += value == null ? 0 : value.totalSize();
            if (size > LARGEST_OUTCOME / 2 && !first.isEmpty()) {
                break;
            }
            first.add(value);
        }
        return of(first);
    }

    static Outcome of(Data result, Edit edit) {
        return new Outcome(Status.DONE, Collections.singletonList(result), edit, null);
    }

    static Outcome of(Throwable failure) {
        return new Outcome(failure instanceof Declined ? Status.DECLINED : Status.THREW, List.of(), Edit.NONE, failure);
    }

    /** A member drops a message that is too large, and would go on waiting for the job. */
    ClientMessage toMessage(long id) {
        ClientMessage message = encode(id);
        if (message.getFrameLength() <= LARGEST_OUTCOME) {
            return message;
        }
        return of(new IllegalArgumentException("the job's result is too large: the limit is 32 MiB")).encode(id);
    }

    private ClientMessage encode(long id) {
        int header = ClientMessage.PARTITION_ID_FIELD_OFFSET + Integer.BYTES;
        ByteBuffer fixed = ByteBuffer.allocate(header + 2 * Long.BYTES + 2).order(ByteOrder.LITTLE_ENDIAN);
        fixed.position(header).putLong(id).put((byte) status.ordinal()).put((byte) edit.kind().ordinal());
        fixed.putLong(edit.ttl());
        ClientMessage message = ClientMessage.createForEncode();
        message.add(new ClientMessage.Frame(fixed.array(), ClientMessage.UNFRAGMENTED_MESSAGE));
        message.setMessageType(FINISH).setPartitionId(-1);
        ListMultiFrameCodec.encodeContainsNullable(message, values, DataCodec::encode);
        DataCodec.encodeNullable(message, edit.value());
        message.add(ClientMessage.BEGIN_FRAME.copy());
        if (status == Status.DECLINED) {
            // The reason stands in the place of a class's name.
            StringCodec.encode(message, shortened(reason()));
            message.add(ClientMessage.NULL_FRAME.copy());
        } else {
            causes(failure).forEach(cause -> {
                StringCodec.encode(message, cause.getClass().getName());
                CodecUtil.encodeNullable(message, shortened(cause.getMessage()), StringCodec::encode);
            });
        }
        message.add(ClientMessage.END_FRAME.copy());
        return message;
    }

    /** A failure and what caused it. The chain can be a circle, so it is cut short. */
    static Stream<Throwable> causes(Throwable failure) {
        return Stream.iterate(failure, Objects::nonNull, Throwable::getCause).limit(MOST_CAUSES);
    }

    /** Why the job was declined, with the root cause, which names the class that is missing or is filtered out. */
    private String reason() {
        return failure.getMessage() + causes(failure.getCause()).reduce((outer, inner) -> inner)
            .map(root -> ": " + root).orElse("");
    }

    private static String shortened(String text) {
        return text == null || text.length() <= LONGEST_MESSAGE ? text : text.substring(0, LONGEST_MESSAGE);
    }
}
