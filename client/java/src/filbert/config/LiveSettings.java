package filbert.config;

import com.hazelcast.client.impl.clientside.HazelcastClientProxy;
import com.hazelcast.client.impl.protocol.ClientMessage;
import com.hazelcast.client.impl.protocol.codec.builtin.FixedSizeTypesCodec;
import com.hazelcast.client.impl.protocol.codec.builtin.MapCodec;
import com.hazelcast.client.impl.protocol.codec.builtin.StringCodec;
import com.hazelcast.client.impl.spi.impl.ClientInvocation;
import com.hazelcast.core.HazelcastInstance;
import java.util.Map;

/** Filbert's own message for changing a setting, for the few that Hazelcast's clients have no message for. */
final class LiveSettings {
    private static final int CONFIGURE = 0xC80600;
    /** The request's header, a null member, and that it is no dry run. */
    private static final int MEMBER_OFFSET = ClientMessage.PARTITION_ID_FIELD_OFFSET + Integer.BYTES;
    private static final int FIXED_SIZE = MEMBER_OFFSET + FixedSizeTypesCodec.UUID_SIZE_IN_BYTES + 1;

    private LiveSettings() {
    }

    static void set(HazelcastInstance instance, String key, String value) {
        ClientMessage request = ClientMessage.createForEncode();
        byte[] fixed = new byte[FIXED_SIZE];
        FixedSizeTypesCodec.encodeUUID(fixed, MEMBER_OFFSET, null);
        request.add(new ClientMessage.Frame(fixed, ClientMessage.UNFRAGMENTED_MESSAGE));
        request.setMessageType(CONFIGURE).setPartitionId(-1).setRetryable(true);
        MapCodec.encode(request, Map.of(key, value), StringCodec::encode, StringCodec::encode);
        new ClientInvocation(((HazelcastClientProxy) instance).client, request, key).invoke().joinInternal();
    }
}
