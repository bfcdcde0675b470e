<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>filbert</groupId>
    <artifactId>libraries</artifactId>
    <version>0</version>
  </parent>
  <artifactId>jdbc</artifactId>

  <properties>
    <root>${project.basedir}/../../..</root>
    <hazelcast.version>5.5.0</hazelcast.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>com.hazelcast</groupId>
      <artifactId>hazelcast-jdbc</artifactId>
      <version>5.5.0</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-nop</artifactId>
    </dependency>
  </dependencies>
</project>
