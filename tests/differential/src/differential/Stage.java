package differential;

/** What a scenario is given: where it runs, a name that no object has had yet, and dice for its settings. */
public record Stage(Cluster cluster, String name, Dice dice) {}
