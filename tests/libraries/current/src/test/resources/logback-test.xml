<?xml version="1.0" encoding="UTF-8"?>
<configuration>
  <appender name="console" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>%level %logger: %message%n</pattern></encoder>
  </appender>
  <logger name="org.hibernate.orm.connections.pooling" level="error"/>
  <root level="warn"><appender-ref ref="console"/></root>
</configuration>
