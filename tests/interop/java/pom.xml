<?xml version="1.0" encoding="UTF-8"?>
<!-- `mvn compile` builds the scenarios and fetches both clients; `mvn checkstyle:check` lints them. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>filbert</groupId>
  <artifactId>interop</artifactId>
  <version>0</version>

  <properties>
    <output>${project.basedir}/../../../target/interop/java</output>
    <client.old>5.4.0</client.old>
    <client.new>5.7.0</client.new>
    <maven.compiler.release>17</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>

  <dependencies>
    <!-- Built against the older client, the scenarios run with either. -->
    <dependency>
      <groupId>com.hazelcast</groupId>
      <artifactId>hazelcast</artifactId>
      <version>${client.old}</version>
    </dependency>
    <dependency>
      <groupId>org.assertj</groupId>
      <artifactId>assertj-core</artifactId>
      <version>3.27.3</version>
    </dependency>
  </dependencies>

  <build>
    <directory>${output}</directory>
    <sourceDirectory>${project.basedir}</sourceDirectory>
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
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.6.1</version>
        <executions>
          <execution>
            <id>libraries</id>
            <phase>compile</phase>
            <goals><goal>copy-dependencies</goal></goals>
            <configuration>
              <excludeGroupIds>com.hazelcast</excludeGroupIds>
              <stripVersion>true</stripVersion>
            </configuration>
          </execution>
          <execution>
            <id>clients</id>
            <phase>compile</phase>
            <goals><goal>copy</goal></goals>
            <configuration>
              <outputDirectory>${output}</outputDirectory>
              <overWriteIfNewer>true</overWriteIfNewer>
              <artifactItems>
                <artifactItem>
                  <groupId>com.hazelcast</groupId>
                  <artifactId>hazelcast</artifactId>
                  <version>${client.old}</version>
                  <destFileName>hazelcast-5.4.jar</destFileName>
                </artifactItem>
                <artifactItem>
                  <groupId>com.hazelcast</groupId>
                  <artifactId>hazelcast</artifactId>
                  <version>${client.new}</version>
                  <destFileName>hazelcast-5.7.jar</destFileName>
                </artifactItem>
              </artifactItems>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-checkstyle-plugin</artifactId>
        <version>3.6.0</version>
        <configuration>
          <sourceDirectories>
            <sourceDirectory>${project.basedir}</sourceDirectory>
            <!-- The recorder of the query tests has no project of its own. -->
            <sourceDirectory>${project.basedir}/../../../grid/query/tests/recorded</sourceDirectory>
          </sourceDirectories>
          <checkstyleRules>
            <module name="Checker">
              <module name="FileTabCharacter"/>
              <module name="LineLength"><property name="max" value="120"/></module>
              <module name="TreeWalker">
                <module name="AvoidStarImport"/>
                <module name="EmptyCatchBlock"/>
                <module name="EqualsHashCode"/>
                <module name="FinalClass"/>
                <module name="LocalVariableName"/>
                <module name="MemberName"/>
                <module name="MethodName"/>
                <module name="NeedBraces"/>
                <module name="StringLiteralEquality"/>
                <module name="UnusedImports"/>
                <module name="WhitespaceAfter"/>
              </module>
            </module>
          </checkstyleRules>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
