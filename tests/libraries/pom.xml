<?xml version="1.0" encoding="UTF-8"?>
<!--
  `./run` starts members and runs the tests; `mvn checkstyle:check` lints the sources.

  Each package of tests runs in a JVM of its own:
    stock   with Hazelcast's client alone
    jcache  with javax.cache too, whose presence changes what Spring Boot chooses
    worker  with Filbert's jar, which the property filbert.jar names
-->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>org.springframework.boot</groupId>
    <artifactId>spring-boot-starter-parent</artifactId>
    <version>4.2.0</version>
    <relativePath/>
  </parent>
  <groupId>filbert</groupId>
  <artifactId>libraries</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <modules>
    <module>current</module>
    <module>spring-data</module>
  </modules>

  <profiles>
    <!-- For members that have SQL; see `tests/sql/run`. -->
    <profile>
      <id>sql</id>
      <modules><module>jdbc</module></modules>
    </profile>
  </profiles>

  <properties>
    <root>${project.basedir}/../..</root>
    <output>${root}/target/libraries</output>
    <java.version>17</java.version>
    <hazelcast.version>5.7.0</hazelcast.version>
    <argLine>-Xmx384m -XX:+UseSerialGC -XX:TieredStopAtLevel=1</argLine>
  </properties>

  <dependencies>
    <dependency>
      <groupId>com.hazelcast</groupId>
      <artifactId>hazelcast</artifactId>
    </dependency>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter</artifactId>
    </dependency>
    <dependency>
      <groupId>org.assertj</groupId>
      <artifactId>assertj-core</artifactId>
    </dependency>
  </dependencies>

  <build>
    <directory>${output}/${project.artifactId}</directory>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <configuration>
          <proc>none</proc>
          <failOnWarning>true</failOnWarning>
          <compilerArgs><arg>-Xlint:all,-classfile,-path</arg></compilerArgs>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <configuration>
          <classpathDependencyExcludes><exclude>javax.cache:cache-api</exclude></classpathDependencyExcludes>
          <systemPropertyVariables>
            <hazelcast.logging.type>slf4j</hazelcast.logging.type>
            <hazelcast.phone.home.enabled>false</hazelcast.phone.home.enabled>
            <junit.jupiter.execution.timeout.default>90 s</junit.jupiter.execution.timeout.default>
          </systemPropertyVariables>
        </configuration>
        <executions>
          <execution>
            <id>default-test</id>
            <configuration>
              <includes><include>libraries/stock/*Test.java</include></includes>
            </configuration>
          </execution>
          <execution>
            <id>worker</id>
            <goals><goal>test</goal></goals>
            <configuration>
              <includes><include>libraries/worker/*Test.java</include></includes>
              <additionalClasspathElements><element>${filbert.jar}</element></additionalClasspathElements>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-checkstyle-plugin</artifactId>
        <version>3.6.0</version>
        <configuration>
          <configLocation>${root}/tests/differential/checkstyle.xml</configLocation>
          <includeTestSourceDirectory>true</includeTestSourceDirectory>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
