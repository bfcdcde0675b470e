package filbert.cp;

import com.hazelcast.client.impl.clientside.HazelcastClientInstanceImpl;
import com.hazelcast.client.impl.protocol.ClientMessage;
import com.hazelcast.client.impl.protocol.codec.CPGroupCreateCPGroupCodec;
import com.hazelcast.client.impl.protocol.codec.SemaphoreGetSemaphoreTypeCodec;
import com.hazelcast.client.impl.spi.ClientContext;
import com.hazelcast.client.impl.spi.impl.ClientInvocation;
import com.hazelcast.cp.CPGroupId;
import com.hazelcast.cp.CPMap;
import com.hazelcast.cp.CPMember;
import com.hazelcast.cp.CPObjectInfo;
import com.hazelcast.cp.CPSubsystem;
import com.hazelcast.cp.CPSubsystemManagementService;
import com.hazelcast.cp.IAtomicLong;
import com.hazelcast.cp.IAtomicReference;
import com.hazelcast.cp.ICountDownLatch;
import com.hazelcast.cp.ISemaphore;
import com.hazelcast.cp.event.CPGroupAvailabilityListener;
import com.hazelcast.cp.event.CPMembershipListener;
import com.hazelcast.cp.lock.FencedLock;
import com.hazelcast.cp.session.CPSessionManagementService;
import java.util.Collection;
import java.util.Map;
import java.util.Objects;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;

/** The CP structures, which Hazelcast's open-source client has left out since 5.5. */
public final class Subsystem implements CPSubsystem, Consumer<ClientContext> {
    private final HazelcastClientInstanceImpl client;
    private final Sessions sessions;
    /** A lock's proxy remembers which threads hold it, so there is only one for each. */
    private final Map<String, CpLock> locks = new ConcurrentHashMap<>();

    public Subsystem(HazelcastClientInstanceImpl client, Sessions sessions) {
        this.client = client;
        this.sessions = sessions;
    }

    @Override
    public IAtomicLong getAtomicLong(String name) {
        return new CpAtomicLong(locate(name));
    }

    @Override
    public <E> IAtomicReference<E> getAtomicReference(String name) {
        return new CpAtomicReference<>(locate(name));
    }

    @Override
    public ICountDownLatch getCountDownLatch(String name) {
        return new CpLatch(locate(name));
    }

    @Override
    public FencedLock getLock(String name) {
        CpObject.Location location = locate(name);
        return locks.computeIfAbsent(location.proxyName(), absent -> new CpLock(location, sessions));
    }

    @Override
    public ISemaphore getSemaphore(String name) {
        CpObject.Location location = locate(name);
        ClientMessage type = call(SemaphoreGetSemaphoreTypeCodec.encodeRequest(location.proxyName()), name);
        return new CpSemaphore(location, sessions, !SemaphoreGetSemaphoreTypeCodec.decodeResponse(type));
    }

    @Override
    public <K, V> CPMap<K, V> getMap(String name) {
        return new CpMap<>(locate(name));
    }

    @Override
    public CPMember getLocalCPMember() {
        throw unmanaged();
    }

    @Override
    public Collection<CPGroupId> getCPGroupIds() {
        throw unmanaged();
    }

    @Override
    public Iterable<CPObjectInfo> getObjectInfos(CPGroupId group, String service) {
        throw unmanaged();
    }

    @Override
    public Iterable<CPObjectInfo> getTombstoneInfos(CPGroupId group, String service) {
        throw unmanaged();
    }

    @Override
    public CPSubsystemManagementService getCPSubsystemManagementService() {
        throw unmanaged();
    }

    @Override
    public CPSessionManagementService getCPSessionManagementService() {
        throw unmanaged();
    }

    @Override
    public UUID addMembershipListener(CPMembershipListener listener) {
        throw unmanaged();
    }

    @Override
    public boolean removeMembershipListener(UUID id) {
        throw unmanaged();
    }

    @Override
    public UUID addGroupAvailabilityListener(CPGroupAvailabilityListener listener) {
        throw unmanaged();
    }

    @Override
    public boolean removeGroupAvailabilityListener(UUID id) {
        throw unmanaged();
    }

    /** A client hands its context to the subsystem as it starts. This one has no use for it. */
    @Override
    public void accept(ClientContext context) {
    }

    private static UnsupportedOperationException unmanaged() {
        return new UnsupportedOperationException("Filbert has no CP members or groups to manage");
    }

    private CpObject.Location locate(String given) {
        String[] parts = Objects.requireNonNull(given, "the name is null").split("@", -1);
        String name = parts[0].strip();
        String group = parts.length > 1 ? parts[1].strip() : "default";
        if (parts.length > 2 || name.isEmpty() || group.isEmpty()) {
            throw new IllegalArgumentException("`" + given + "` is neither `name` nor `name@group`");
        }
        String proxyName = group.equalsIgnoreCase("default") ? name : name + "@" + group;
        ClientMessage id = call(CPGroupCreateCPGroupCodec.encodeRequest(proxyName), name);
        return new CpObject.Location(client, CPGroupCreateCPGroupCodec.decodeResponse(id), name, proxyName);
    }

    private ClientMessage call(ClientMessage request, String name) {
        return new ClientInvocation(client, request, name).invoke().joinInternal();
    }
}
