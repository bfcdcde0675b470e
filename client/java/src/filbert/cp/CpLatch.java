package filbert.cp;

import com.hazelcast.client.impl.protocol.ClientMessage;
import com.hazelcast.client.impl.protocol.codec.CountDownLatchAwaitCodec;
import com.hazelcast.client.impl.protocol.codec.CountDownLatchCountDownCodec;
import com.hazelcast.client.impl.protocol.codec.CountDownLatchGetCountCodec;
import com.hazelcast.client.impl.protocol.codec.CountDownLatchGetRoundCodec;
import com.hazelcast.client.impl.protocol.codec.CountDownLatchTrySetCountCodec;
import com.hazelcast.cp.ICountDownLatch;
import com.hazelcast.internal.util.Preconditions;
import java.util.UUID;
import java.util.concurrent.TimeUnit;

final class CpLatch extends CpObject implements ICountDownLatch {
    CpLatch(Location location) {
        super(location, "hz:raft:countDownLatchService");
    }

    @Override
    public boolean await(long timeout, TimeUnit unit) throws InterruptedException {
        long millis = Math.max(0, unit.toMillis(timeout));
        ClientMessage request = CountDownLatchAwaitCodec.encodeRequest(group, name, UUID.randomUUID(), millis);
        return CountDownLatchAwaitCodec.decodeResponse(callInterruptibly(request, answer -> { }));
    }

    /** The round keeps a request that is sent twice from counting against the latch's next use. */
    @Override
    public void countDown() {
        int round = CountDownLatchGetRoundCodec.decodeResponse(
            call(CountDownLatchGetRoundCodec.encodeRequest(group, name)));
        call(CountDownLatchCountDownCodec.encodeRequest(group, name, UUID.randomUUID(), round));
    }

    @Override
    public int getCount() {
        return CountDownLatchGetCountCodec.decodeResponse(call(CountDownLatchGetCountCodec.encodeRequest(group, name)));
    }

    @Override
    public boolean trySetCount(int count) {
        Preconditions.checkPositive("count", count);
        return CountDownLatchTrySetCountCodec.decodeResponse(
            call(CountDownLatchTrySetCountCodec.encodeRequest(group, name, count)));
    }
}
