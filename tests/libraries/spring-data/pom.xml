<?xml version="1.0" encoding="UTF-8"?>
<!-- Spring Data Hazelcast was written for Spring Data 2 and Spring 5, and does not link with later ones. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>filbert</groupId>
    <artifactId>libraries</artifactId>
    <version>0</version>
  </parent>
  <artifactId>spring-data</artifactId>

  <properties>
    <root>${project.basedir}/../../..</root>
    <!-- Its comparator needs a method that Hazelcast 5.7 removed, and there takes all entities for equal. -->
    <hazelcast.version>5.6.0</hazelcast.version>
    <spring-framework.version>5.3.39</spring-framework.version>
    <spring-data-bom.version>2021.2.18</spring-data-bom.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>com.hazelcast</groupId>
      <artifactId>spring-data-hazelcast</artifactId>
      <version>2.4.0</version>
    </dependency>
  </dependencies>
</project>
