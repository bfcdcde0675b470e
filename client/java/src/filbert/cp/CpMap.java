package filbert.cp;

import com.hazelcast.client.impl.protocol.ClientMessage;
import com.hazelcast.client.impl.protocol.codec.CPMapCompareAndSetCodec;
import com.hazelcast.client.impl.protocol.codec.CPMapDeleteCodec;
import com.hazelcast.client.impl.protocol.codec.CPMapGetCodec;
import com.hazelcast.client.impl.protocol.codec.CPMapPutCodec;
import com.hazelcast.client.impl.protocol.codec.CPMapPutIfAbsentCodec;
import com.hazelcast.client.impl.protocol.codec.CPMapRemoveCodec;
import com.hazelcast.client.impl.protocol.codec.CPMapSetCodec;
import com.hazelcast.cp.CPMap;
import com.hazelcast.internal.serialization.Data;

final class CpMap<K, V> extends CpObject implements CPMap<K, V> {
    CpMap(Location location) {
        super(location, "hz:raft:mapService");
    }

    @Override
    public V get(K key) {
        return valueOf(CPMapGetCodec.encodeRequest(group, name, key(key)));
    }

    @Override
    public V put(K key, V value) {
        return valueOf(CPMapPutCodec.encodeRequest(group, name, key(key), value(value)));
    }

    @Override
    public V putIfAbsent(K key, V value) {
        return valueOf(CPMapPutIfAbsentCodec.encodeRequest(group, name, key(key), value(value)));
    }

    @Override
    public void set(K key, V value) {
        call(CPMapSetCodec.encodeRequest(group, name, key(key), value(value)));
    }

    @Override
    public V remove(K key) {
        return valueOf(CPMapRemoveCodec.encodeRequest(group, name, key(key)));
    }

    @Override
    public void delete(K key) {
        call(CPMapDeleteCodec.encodeRequest(group, name, key(key)));
    }

    @Override
    public boolean compareAndSet(K key, V expected, V value) {
        return CPMapCompareAndSetCodec.decodeResponse(
            call(CPMapCompareAndSetCodec.encodeRequest(group, name, key(key), value(expected), value(value))));
    }

    /** Every answer that is a value has the same shape. */
    private V valueOf(ClientMessage request) {
        return this.<V>start(request, CPMapGetCodec::decodeResponse).joinInternal();
    }

    private Data key(K key) {
        return required(key, "the key");
    }

    private Data value(V value) {
        return required(value, "the value");
    }
}
