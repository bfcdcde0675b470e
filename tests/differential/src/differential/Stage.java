package differential;

import com.hazelcast.core.HazelcastInstance;

/**
 * What a scenario is given: where it runs, a client to set it up with, a name that no object has had
 * yet, and dice for its settings.
 */
public record Stage(Cluster cluster, HazelcastInstance client, String name, Dice dice) {}
