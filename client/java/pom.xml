<?xml version="1.0" encoding="UTF-8"?>
<!-- `mvn package` builds `filbert-java.jar`. It is compiled against the oldest client that it supports. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>filbert</groupId>
  <artifactId>filbert-java</artifactId>
  <version>0.1.0</version>
  <description>Gives Hazelcast's Java client TLS and CP structures, and runs its code for Filbert.</description>

  <properties>
    <output>${project.basedir}/../../target/java</output>
    <maven.compiler.release>17</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>

  <!-- The application brings its own versions, and needs only the first. -->
  <dependencies>
    <dependency>
      <groupId>com.hazelcast</groupId>
      <artifactId>hazelcast</artifactId>
      <version>5.5.0</version>
      <scope>provided</scope>
    </dependency>
    <dependency>
      <groupId>javax.cache</groupId>
      <artifactId>cache-api</artifactId>
      <version>1.1.1</version>
      <scope>provided</scope>
    </dependency>
    <dependency>
      <groupId>org.springframework.boot</groupId>
      <artifactId>spring-boot-autoconfigure</artifactId>
      <version>4.2.0</version>
      <scope>provided</scope>
    </dependency>
  </dependencies>

  <build>
    <directory>${output}</directory>
    <finalName>filbert-java</finalName>
    <sourceDirectory>${project.basedir}/src</sourceDirectory>
    <resources><resource><directory>${project.basedir}/resources</directory></resource></resources>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.13.0</version>
        <configuration>
          <proc>none</proc>
          <failOnWarning>true</failOnWarning>
          <compilerArgs><arg>-Xlint:all,-classfile</arg></compilerArgs>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-checkstyle-plugin</artifactId>
        <version>3.6.0</version>
        <configuration>
          <configLocation>${project.basedir}/../../tests/differential/checkstyle.xml</configLocation>
          <includeResources>false</includeResources>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
