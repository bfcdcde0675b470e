package filbert.worker;

import java.util.Optional;
import java.util.function.Consumer;
import java.util.function.Supplier;

/** A value that is made on first use. If making it fails, the next use tries again. */
final class Lazy<T> {
    private final Supplier<T> maker;
    private volatile T value;

    Lazy(Supplier<T> maker) {
        this.maker = maker;
    }

    synchronized T get() {
        if (value == null) {
            value = maker.get();
        }
        return value;
    }

    void ifMade(Consumer<T> action) {
        Optional.ofNullable(value).ifPresent(action);
    }
}
