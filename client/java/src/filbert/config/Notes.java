package filbert.config;

import com.hazelcast.config.ListenerConfig;
import com.hazelcast.config.NamedConfig;
import filbert.worker.Classes;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;

/** The parts of a member's configuration that have no equivalent. */
public final class Notes {
    private final List<String> notes = new ArrayList<>();

    public List<String> all() {
        return List.copyOf(notes);
    }

    /** Notes a setting if it is in use, and answers whether it is. */
    boolean lacks(boolean isUsed, String subject, String setting) {
        if (isUsed) {
            notes.add(subject + ": " + setting);
        }
        return isUsed;
    }

    /** Notes a section that has no equivalent. Any other failure, such as a lack of rights, is thrown. */
    void attempt(String subject, Runnable change) {
        try {
            change.run();
        } catch (UnsupportedOperationException refusal) {
            notes.add(subject + ": " + refusal.getMessage());
        }
    }

    /** Adds a configured listener to the one structure that its section names. */
    void listen(String subject, String name, ListenerConfig config, ClassLoader loader, Consumer<Object> add) {
        if (!lacks(isPattern(name), subject, "a listener for a pattern")) {
            Object given = config.getImplementation();
            add.accept(given != null ? given : Classes.create(loader, config.getClassName(), Object.class));
        }
    }

    /** Hazelcast adds such a section by itself. To send it would undo another service's, since all share the name. */
    static boolean isUntouchedDefault(NamedConfig section, NamedConfig fresh) {
        return section.getName().equals("default") && section.equals(fresh);
    }

    static boolean isPattern(String name) {
        return name.equals("default") || name.contains("*");
    }
}
