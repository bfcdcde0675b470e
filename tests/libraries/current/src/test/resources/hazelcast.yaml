# A member's configuration. If Spring Boot were to start that member after all, it would stay on loopback.
hazelcast:
  properties:
    hazelcast.socket.bind.any: false
  network:
    interfaces:
      enabled: true
      interfaces:
        - 127.0.0.1
    join:
      auto-detection:
        enabled: false
      multicast:
        enabled: false
  map:
    starter-offers:
      time-to-live-seconds: 2
