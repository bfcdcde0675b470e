package differential;

/** Running members, and the settings that a client cannot make. */
public interface Cluster {
    String name();

    String address();

    void setQueueCapacity(String queue, int capacity);

    void setRingbufferCapacity(String ringbuffer, int capacity);
}
