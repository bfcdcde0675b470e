package interop;

import java.util.Map;

/** Runs the named groups of scenarios with Hazelcast's Java client, for the driver. */
public final class Main {
    private static final Map<String, Runnable> GROUPS = Map.ofEntries(
            Map.entry("configuration", Configuration::run),
            Map.entry("maps", Maps::run),
            Map.entry("queries", Queries::run),
            Map.entry("collections", Collections::run),
            Map.entry("messaging", Messaging::run),
            Map.entry("coordination", Coordination::run),
            Map.entry("catalogs", Catalogs::run),
            Map.entry("connection", Connection::run),
            Map.entry("transactions", Transactions::run),
            Map.entry("refusals", Refusals::run),
            Map.entry("failover", Failover::run),
            Map.entry("restarts", Restarts::run),
            Map.entry("security", Security::run));

    private Main() {}

    public static void main(String[] groups) {
        System.out.println("@client " + Harness.VERSION);
        for (String group : groups) {
            Harness.runGroup(group, GROUPS.get(group));
        }
        System.exit(Harness.allPassed() ? 0 : 1);
    }
}
