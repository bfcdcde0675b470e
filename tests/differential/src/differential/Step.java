package differential;

/** One step's outcome on both sides. */
record Step(long seed, Outcome hazelcast, Outcome filbert) {
    boolean differs() {
        return !sameResult() || !sameEvents() || hazelcast.hung();
    }

    /** Whether the two objects may now hold different things, so that later steps would prove nothing. */
    boolean diverges() {
        return differs() && (hazelcast.writes() || hazelcast.hung() || filbert.hung());
    }

    /** Differences of one kind probably have one cause, and are reported once. */
    String kind() {
        String how = hazelcast.shape() + " on Hazelcast, " + filbert.shape() + " on Filbert";
        if (hazelcast.shape().equals(filbert.shape()) && !hazelcast.hung()) {
            how = sameResult() ? "other events" : "another result";
        }
        return hazelcast.operation() + ": " + how;
    }

    boolean sameEvents() {
        return hazelcast.events().equals(filbert.events());
    }

    private boolean sameResult() {
        return hazelcast.result().equals(filbert.result());
    }

    @Override
    public String toString() {
        return differs()
                ? "%s%n      Hazelcast: %s%n      Filbert:   %s".formatted(hazelcast.calls(), hazelcast, filbert)
                : hazelcast.calls() + " -> " + hazelcast;
    }
}
