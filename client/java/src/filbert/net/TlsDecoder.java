package filbert.net;

import com.hazelcast.internal.networking.HandlerStatus;
import com.hazelcast.internal.networking.InboundHandler;
import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLEngineResult;

/** Decrypts what a connection receives, and reads the member's half of the handshake. */
final class TlsDecoder extends InboundHandler<ByteBuffer, ByteBuffer> {
    private final TlsEncoder encoder;
    /** A decrypted record, which may be larger than the room that the next handler has. */
    private final ByteBuffer plain = ByteBuffer.allocate(TlsEncoder.BUFFER_SIZE).flip();

    TlsDecoder(TlsEncoder encoder) {
        this.encoder = encoder;
    }

    @Override
    public void handlerAdded() {
        initSrcBuffer(TlsEncoder.BUFFER_SIZE);
    }

    @Override
    public HandlerStatus onRead() throws IOException {
        src.flip();
        try {
            do {
                int count = Math.min(plain.remaining(), dst.remaining());
                dst.put(plain.slice(plain.position(), count));
                plain.position(plain.position() + count);
                if (plain.hasRemaining()) {
                    return HandlerStatus.DIRTY;
                }
            } while (decrypt());
            return HandlerStatus.CLEAN;
        } finally {
            src.compact();
        }
    }

    /** Answers whether it got any further. */
    private boolean decrypt() throws IOException {
        SSLEngine engine = encoder.engine();
        SSLEngineResult result = engine.unwrap(src, plain.clear());
        plain.flip();
        if (result.getStatus() == SSLEngineResult.Status.CLOSED) {
            throw new EOFException("the member has closed the TLS session");
        }
        boolean hadTasks = TlsEncoder.runTasks(engine);
        if (result.getHandshakeStatus() != SSLEngineResult.HandshakeStatus.NOT_HANDSHAKING) {
            channel.outboundPipeline().wakeup();
        }
        return hadTasks || result.bytesConsumed() > 0;
    }
}
