hazelcast:
  cluster-name: shop
  license-key: hunter2
  network:
    port: {port: 5801, auto-increment: false}
    join:
      multicast: {enabled: false, multicast-port: 54327}
      tcp-ip: {enabled: true, member-list: [grid-1, '10.0.0.2:5702']}
  map:
    default: {backup-count: 1, async-backup-count: 1}
    cart.*:
      time-to-live-seconds: 1800
      eviction: {eviction-policy: LRU, max-size-policy: PER_PARTITION, size: 100}
      data-persistence: {enabled: true, fsync: true}
      map-store: {class-name: shop.Store}
    wide: {backup-count: 6}
  queue:
    jobs: {max-size: 500}
