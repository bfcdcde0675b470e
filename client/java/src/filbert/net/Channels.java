package filbert.net;

import com.hazelcast.client.config.SocketOptions;
import com.hazelcast.client.impl.connection.tcp.ClientProtocolEncoder;
import com.hazelcast.client.impl.connection.tcp.TcpClientConnection;
import com.hazelcast.client.impl.protocol.util.ClientMessageDecoder;
import com.hazelcast.internal.networking.Channel;
import com.hazelcast.internal.networking.ChannelInitializer;
import com.hazelcast.internal.networking.ChannelOption;
import com.hazelcast.internal.networking.ChannelOptions;
import filbert.worker.Jobs;

/**
 * Sets up each connection of a client, so that jobs reach the worker and bytes pass through TLS.
 *
 * @param tls null for a plain connection
 */
public record Channels(SocketOptions socket, Tls tls, Jobs jobs, Sections sections) implements ChannelInitializer {
    @Override
    public void initChannel(Channel channel) {
        int bufferSize = socket.getBufferSize() * 1024;
        ChannelOptions options = channel.options();
        options.setOption(ChannelOption.DIRECT_BUF, false);
        options.setOption(ChannelOption.SO_RCVBUF, bufferSize).setOption(ChannelOption.SO_SNDBUF, bufferSize);
        options.setOption(ChannelOption.TCP_NODELAY, socket.isTcpNoDelay());
        options.setOption(ChannelOption.SO_KEEPALIVE, socket.isKeepAlive());
        options.setOption(ChannelOption.SO_REUSEADDR, socket.isReuseAddress());
        options.setOption(ChannelOption.SO_LINGER, socket.getLingerSeconds());

        TcpClientConnection connection = (TcpClientConnection) channel.attributeMap().get(TcpClientConnection.class);
        ClientMessageDecoder decoder = new ClientMessageDecoder(connection, message -> {
            sections.watchAnswer(message);
            if (!jobs.take(connection, message)) {
                connection.handleClientMessage(message);
            }
        }, null);
        channel.addCloseListener(closed -> jobs.abandonAll(connection));
        channel.outboundPipeline().addLast(new RequestEncoder(sections, jobs.stores()), new ClientProtocolEncoder());
        if (tls == null) {
            channel.inboundPipeline().addLast(decoder);
        } else {
            TlsEncoder encoder = new TlsEncoder(tls);
            channel.outboundPipeline().addLast(encoder);
            channel.inboundPipeline().addLast(new TlsDecoder(encoder), decoder);
        }
    }
}
