package filbert;

import com.hazelcast.client.config.ClientConfig;
import com.hazelcast.client.config.SocketOptions;
import com.hazelcast.client.impl.clientside.DefaultClientExtension;
import com.hazelcast.client.impl.clientside.HazelcastClientInstanceImpl;
import com.hazelcast.config.SSLConfig;
import com.hazelcast.cp.CPSubsystem;
import com.hazelcast.cp.internal.session.ProxySessionManager;
import com.hazelcast.cp.internal.session.StubProxySessionManager;
import com.hazelcast.internal.networking.ChannelInitializer;
import filbert.cp.Sessions;
import filbert.cp.Subsystem;
import filbert.net.Channels;
import filbert.net.Sections;
import filbert.net.Tls;
import filbert.worker.Jobs;
import filbert.worker.Stores;

/** The jar's way into a client. Hazelcast finds this class as a service, so the application need not name it. */
public final class FilbertExtension extends DefaultClientExtension {
    /** Both the property that can turn the worker off, and the label by which members know one. */
    static final String WORKER = "filbert.worker";
    private static final String THREADS = "filbert.worker.threads";
    private static final int DEFAULT_THREADS = 64;

    private Jobs jobs;
    private Sessions sessions;
    private Sections sections;

    @Override
    public void beforeStart(HazelcastClientInstanceImpl starting) {
        super.beforeStart(starting);
        ClientConfig config = starting.getClientConfig();
        if ("false".equalsIgnoreCase(config.getProperty(WORKER))) {
            config.getLabels().remove(WORKER);
        } else {
            config.addLabel(WORKER);
        }
        String threads = config.getProperty(THREADS);
        jobs = new Jobs(starting, threads == null ? DEFAULT_THREADS : Integer.parseInt(threads.strip()));
        sessions = new Sessions(starting);
        sections = new Sections(starting);
    }

    @Override
    public ChannelInitializer createChannelInitializer(SSLConfig ssl, SocketOptions options) {
        Tls tls = ssl != null && ssl.isEnabled() ? new Tls(ssl, client.getClientConfig().getClassLoader()) : null;
        return new Channels(options, tls, jobs, sections);
    }

    @Override
    public CPSubsystem createCPSubsystem(HazelcastClientInstanceImpl starting) {
        return new Subsystem(starting, sessions);
    }

    /** A client tells this manager of its shutdown while it is still connected, and tells its extension nothing. */
    @Override
    public ProxySessionManager createProxySessionManager(HazelcastClientInstanceImpl starting) {
        return new StubProxySessionManager() {
            @Override
            public void shutdownAndAwait() {
                sessions.close();
                jobs.close();
            }
        };
    }

    Stores stores() {
        return jobs.stores();
    }
}
