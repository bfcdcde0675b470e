<?xml version="1.0"?>
<hazelcast xmlns="http://www.hazelcast.com/schema/config">
  <cluster-name>shop</cluster-name>
  <license-key>hunter2</license-key>
  <network>
    <port auto-increment="false">5801</port>
    <join>
      <multicast enabled="false"><multicast-port>54327</multicast-port></multicast>
      <tcp-ip enabled="true"><member>grid-1</member><member-list><member>10.0.0.2:5702</member></member-list></tcp-ip>
    </join>
  </network>
  <map name="default"><backup-count>1</backup-count><async-backup-count>1</async-backup-count></map>
  <map name="cart.*">
    <time-to-live-seconds>1800</time-to-live-seconds>
    <eviction eviction-policy="LRU" max-size-policy="PER_PARTITION" size="100"/>
    <data-persistence enabled="true"><fsync>true</fsync></data-persistence>
    <map-store><class-name>shop.Store</class-name></map-store>
  </map>
  <map name="wide"><backup-count>6</backup-count></map>
  <queue name="jobs"><max-size>500</max-size></queue>
</hazelcast>
