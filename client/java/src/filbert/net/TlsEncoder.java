package filbert.net;

import com.hazelcast.internal.networking.HandlerStatus;
import com.hazelcast.internal.networking.OutboundHandler;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLEngineResult;
import javax.net.ssl.SSLException;

/** Encrypts what a connection sends, and sends its half of the handshake. */
final class TlsEncoder extends OutboundHandler<ByteBuffer, ByteBuffer> {
    /** Room for a few of the largest records. */
    static final int BUFFER_SIZE = 128 * 1024;

    private final Tls tls;
    private SSLEngine engine;

    TlsEncoder(Tls tls) {
        this.tls = tls;
    }

    /** It is made on first use, since the member's address is not known until the socket has connected. */
    synchronized SSLEngine engine() throws SSLException {
        if (engine == null) {
            engine = tls.engineFor((InetSocketAddress) channel.remoteSocketAddress());
            engine.beginHandshake();
        }
        return engine;
    }

    @Override
    public void handlerAdded() {
        initDstBuffer(BUFFER_SIZE);
    }

    @Override
    public HandlerStatus onWrite() throws SSLException {
        dst.compact();
        try {
            while (true) {
                SSLEngineResult result = engine().wrap(src, dst);
                switch (result.getStatus()) {
                    case CLOSED -> throw new SSLException("the member has closed the TLS session");
                    case BUFFER_OVERFLOW -> {
                        return HandlerStatus.DIRTY;
                    }
                    default -> {
                        boolean hasAdvanced = runTasks(engine()) || result.bytesProduced() > 0;
                        if (hasAdvanced && result.bytesConsumed() == 0) {
                            // The decoder may hold records that it could not read before this step of the handshake.
                            channel.inboundPipeline().wakeup();
                        }
                        if (!hasAdvanced) {
                            // Bytes that are left wait for the handshake, and the decoder wakes this for them.
                            return src.hasRemaining() ? HandlerStatus.BLOCKED : HandlerStatus.CLEAN;
                        }
                    }
                }
            }
        } finally {
            dst.flip();
        }
    }

    /** Answers whether the handshake had any work to be done. */
    static boolean runTasks(SSLEngine engine) {
        boolean hadAny = false;
        for (Runnable task = engine.getDelegatedTask(); task != null; task = engine.getDelegatedTask()) {
            task.run();
            hadAny = true;
        }
        return hadAny;
    }
}
