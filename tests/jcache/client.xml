<?xml version="1.0" encoding="UTF-8"?>
<hazelcast-client xmlns="http://www.hazelcast.com/schema/client-config">
  <cluster-name>${grid.name}</cluster-name>
  <network>
    <cluster-members><address>${grid.address}</address></cluster-members>
    <auto-detection enabled="false"/>
  </network>
  <connection-strategy>
    <connection-retry><cluster-connect-timeout-millis>30000</cluster-connect-timeout-millis></connection-retry>
  </connection-strategy>
</hazelcast-client>
