package filbert.worker;

import com.hazelcast.client.impl.clientside.HazelcastClientInstanceImpl;
import com.hazelcast.config.InvalidConfigurationException;
import com.hazelcast.internal.nio.ClassLoaderUtil;
import com.hazelcast.internal.serialization.Data;
import com.hazelcast.internal.serialization.InternalSerializationService;
import com.hazelcast.nio.serialization.HazelcastSerializationException;
import java.util.List;
import java.util.Objects;

/** The user's objects. They come from the client's own class path and serializers, so its filter applies to them. */
public record Classes(HazelcastClientInstanceImpl client) {
    /** Makes an object of a class that a configuration names. No other type is initialized. */
    public static <T> T create(ClassLoader loader, String name, Class<T> type) {
        try {
            return ClassLoaderUtil.loadClass(loader, name).asSubclass(type).getDeclaredConstructor().newInstance();
        } catch (ReflectiveOperationException | ClassCastException failure) {
            throw new InvalidConfigurationException("cannot make a `" + name + "`: " + failure, failure);
        }
    }

    InternalSerializationService serializers() {
        return client.getSerializationService();
    }

    ClassLoader loader() {
        return Objects.requireNonNullElse(client.getClientConfig().getClassLoader(), Classes.class.getClassLoader());
    }

    Data data(Object object) {
        return serializers().toData(object);
    }

    /** Reads what a job needs before it begins. A worker that cannot do that declines the job. */
    <T> T object(Data data) {
        try {
            return serializers().toObject(data);
        } catch (RuntimeException | LinkageError failure) {
            throw new Declined("this worker cannot read it", failure);
        }
    }

    <T> List<T> objects(List<Data> all) {
        return all.stream().map(this::<T>object).toList();
    }

    /** Without its class, a Compact object reads as a generic record. */
    @SuppressWarnings("unchecked")
    <T> T code(Data data, Class<? super T> type) {
        Object code = object(data);
        if (!type.isInstance(code)) {
            throw new Declined("in this worker it is no " + type.getSimpleName(), null);
        }
        return (T) code;
    }

    /** Gives an object the client and its beans, as deserialized ones get them. */
    <T> T prepared(T object) {
        serializers().getManagedContext().initialize(object);
        return object;
    }

    static boolean isLackOfClass(Throwable failure) {
        return Outcome.causes(failure).anyMatch(cause -> cause instanceof ClassNotFoundException
            || cause instanceof HazelcastSerializationException && lacksSerializer(String.valueOf(cause.getMessage())));
    }

    private static boolean lacksSerializer(String message) {
        return message.contains("Factory") || message.contains("no suitable de-serializer");
    }
}
