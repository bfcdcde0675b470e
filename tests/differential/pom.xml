<?xml version="1.0" encoding="UTF-8"?>
<!-- `mvn compile` fetches both versions of Hazelcast and builds these sources; `mvn checkstyle:check` lints them. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>filbert</groupId>
  <artifactId>differential</artifactId>
  <version>0</version>

  <properties>
    <output>${project.basedir}/../../target/differential</output>
    <maven.compiler.release>17</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>

  <dependencies>
    <dependency>
      <groupId>com.hazelcast</groupId>
      <artifactId>hazelcast</artifactId>
      <version>5.7.0</version>
    </dependency>
  </dependencies>

  <build>
    <directory>${output}</directory>
    <sourceDirectory>${project.basedir}/src</sourceDirectory>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.13.0</version>
        <configuration>
          <proc>none</proc>
          <failOnWarning>true</failOnWarning>
          <compilerArgs><arg>-Xlint:all</arg></compilerArgs>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.6.1</version>
        <executions>
          <execution>
            <phase>compile</phase>
            <goals><goal>copy</goal></goals>
            <configuration>
              <artifactItems>
                <artifactItem>
                  <groupId>com.hazelcast</groupId>
                  <artifactId>hazelcast</artifactId>
                  <version>5.7.0</version>
                </artifactItem>
                <artifactItem>
                  <groupId>com.hazelcast</groupId>
                  <artifactId>hazelcast</artifactId>
                  <version>5.4.0</version>
                </artifactItem>
              </artifactItems>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-checkstyle-plugin</artifactId>
        <version>3.6.0</version>
        <configuration><configLocation>${project.basedir}/checkstyle.xml</configLocation></configuration>
      </plugin>
    </plugins>
  </build>
</project>
