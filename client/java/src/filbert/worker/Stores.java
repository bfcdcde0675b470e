package filbert.worker;

import com.hazelcast.client.impl.protocol.ClientMessage;
import com.hazelcast.client.impl.protocol.codec.DynamicConfigAddMapConfigCodec;
import com.hazelcast.client.impl.protocol.codec.MapLoadGivenKeysCodec;
import com.hazelcast.client.impl.protocol.task.dynamicconfig.MapStoreConfigHolder;
import com.hazelcast.client.impl.spi.impl.ClientInvocation;
import com.hazelcast.config.InvalidConfigurationException;
import com.hazelcast.config.MapStoreConfig;
import com.hazelcast.config.matcher.MatchingPointConfigPatternMatcher;
import com.hazelcast.internal.config.ConfigUtils;
import com.hazelcast.internal.nio.IOUtil;
import com.hazelcast.internal.serialization.Data;
import com.hazelcast.map.EntryLoader;
import com.hazelcast.map.MapLoader;
import com.hazelcast.map.MapLoaderLifecycleSupport;
import com.hazelcast.map.MapStore;
import com.hazelcast.map.MapStoreFactory;
import com.hazelcast.map.PostProcessingMapStore;
import java.io.Closeable;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;

/**
 * The maps' loaders and stores. A map's setting names a class that any worker can make, or says {@link #PROVIDED}.
 * Then only a JVM that was given the store has it, since its object and properties may hold secrets.
 */
public final class Stores {
    public static final String PROVIDED = "provided";
    private static final int KEYS_PER_PAGE = 10_000;

    private final Classes classes;
    private final KeysInUse inUse = new KeysInUse();
    /** By a map's name or pattern. */
    private final Map<String, Supplier<MapStoreConfig>> provided = new ConcurrentHashMap<>();
    private final Map<Source, Lazy<MapLoader<Object, Object>>> open = new ConcurrentHashMap<>();

    /** @param origin the setting or the provided configuration, so that a change of either makes a new store */
    private record Source(String map, Object origin) {
    }

    Stores(Classes classes) {
        this.classes = classes;
    }

    public void provide(String pattern, Supplier<MapStoreConfig> config) {
        provided.put(pattern, config);
    }

    /** Keeps the store of a request for {@code addMapConfig} that is on its way out. */
    public void watch(ClientMessage request) {
        if (request.getMessageType() != DynamicConfigAddMapConfigCodec.REQUEST_MESSAGE_TYPE) {
            return;
        }
        DynamicConfigAddMapConfigCodec.RequestParameters map = DynamicConfigAddMapConfigCodec.decodeRequest(request);
        MapStoreConfigHolder store = map.mapStoreConfig;
        if (store != null && store.isEnabled() && !PROVIDED.equals(store.getClassName())) {
            provide(map.name, () -> configOf(store));
        }
    }

    Outcome run(Job job) throws InterruptedException {
        MapLoader<Object, Object> loader = loaderOf(job);
        List<Object> keys = classes.objects(job.keys());
        return switch (job.kind()) {
            case LOAD -> Outcome.ofFirst(Batches.load(keys, loader::load, loader::loadAll).map(classes::data));
            case LIST_KEYS -> Outcome.of(allKeys(job, loader));
            default -> {
                if (loader instanceof MapStore<Object, Object> store) {
                    Batches batches = Batches.of(keys, classes.objects(job.values()));
                    inUse.exclusively(job, () ->
                        batches.write(store::store, store::storeAll).delete(store::delete, store::deleteAll));
                }
                yield Outcome.NOTHING;
            }
        };
    }

    void close() {
        open.values().forEach(lazy -> lazy.ifMade(loader -> {
            if (loader instanceof MapLoaderLifecycleSupport lifecycle) {
                lifecycle.destroy();
            }
        }));
        open.clear();
    }

    /** The holder's own method for this works only in a member. */
    private MapStoreConfig configOf(MapStoreConfigHolder store) {
        MapStoreConfig config = new MapStoreConfig();
        Optional.ofNullable(store.getClassName()).ifPresent(config::setClassName);
        Optional.ofNullable(store.getFactoryClassName()).ifPresent(config::setFactoryClassName);
        Optional.ofNullable(classes.object(store.getImplementation())).ifPresent(config::setImplementation);
        Optional.ofNullable(classes.object(store.getFactoryImplementation()))
            .ifPresent(config::setFactoryImplementation);
        Optional.ofNullable(store.getProperties()).ifPresent(config.getProperties()::putAll);
        return config;
    }

    /** It asks for the loading of each full page itself, and answers the keys of the last. */
    private List<Data> allKeys(Job job, MapLoader<Object, Object> loader) {
        List<Data> keys = new ArrayList<>();
        Iterator<Object> all = Objects.requireNonNullElse(loader.loadAllKeys(), List.of()).iterator();
        try {
            while (all.hasNext()) {
                keys.add(classes.data(Objects.requireNonNull(all.next(), "a key to load is null")));
                if (keys.size() == KEYS_PER_PAGE) {
                    ClientMessage page = MapLoadGivenKeysCodec.encodeRequest(job.name(), keys, job.number() != 0);
                    new ClientInvocation(classes.client(), page, job.name()).invoke().joinInternal();
                    keys.clear();
                }
            }
        } finally {
            if (all instanceof Closeable cursor) {
                IOUtil.closeResource(cursor);
            }
        }
        return keys;
    }

    private MapLoader<Object, Object> loaderOf(Job job) {
        if (!job.store().equals(PROVIDED)) {
            return open(job.name(), job.store(), () -> new MapStoreConfig().setClassName(job.store()));
        }
        Supplier<MapStoreConfig> config = Optional
            .ofNullable(ConfigUtils.lookupByPattern(new MatchingPointConfigPatternMatcher(), provided, job.name()))
            .or(() -> Optional.ofNullable(provided.get("default")))
            .orElseThrow(() -> new Declined("this worker was not given the map's store; if the map is to have "
                + "none, unset `structure.hazelcast:" + job.name() + ".store`", null));
        return open(job.name(), config, config);
    }

    private MapLoader<Object, Object> open(String map, Object origin, Supplier<MapStoreConfig> config) {
        try {
            return open.computeIfAbsent(new Source(map, origin), absent -> new Lazy<>(() -> make(map, config.get())))
                .get();
        } catch (InvalidConfigurationException failure) {
            throw new Declined("this worker cannot make the map's store", failure);
        }
    }

    @SuppressWarnings("unchecked")
    private MapLoader<Object, Object> make(String map, MapStoreConfig config) {
        Object factory = config.getFactoryImplementation();
        if (factory == null && config.getFactoryClassName() != null) {
            factory = Classes.create(classes.loader(), config.getFactoryClassName(), MapStoreFactory.class);
        }
        Object store = factory == null ? config.getImplementation()
            : ((MapStoreFactory<?, ?>) classes.prepared(factory)).newMapStore(map, config.getProperties());
        if (store == null) {
            store = Classes.create(classes.loader(), config.getClassName(), MapLoader.class);
        }
        if (store instanceof EntryLoader || store instanceof PostProcessingMapStore) {
            throw new UnsupportedOperationException("Filbert does not support EntryLoader or PostProcessingMapStore");
        }
        if (classes.prepared(store) instanceof MapLoaderLifecycleSupport lifecycle) {
            lifecycle.init(classes.client(), config.getProperties(), map);
        }
        return (MapLoader<Object, Object>) store;
    }
}
