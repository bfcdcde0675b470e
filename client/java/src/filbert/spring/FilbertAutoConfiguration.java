package filbert.spring;

import com.hazelcast.client.config.ClientConfig;
import com.hazelcast.config.Config;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.core.ManagedContext;
import filbert.Filbert;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.ConditionContext;
import org.springframework.context.annotation.Conditional;
import org.springframework.context.annotation.ConfigurationCondition;
import org.springframework.core.env.Environment;
import org.springframework.core.type.AnnotatedTypeMetadata;
import org.springframework.util.ClassUtils;

/** Where Spring Boot would start a Hazelcast member, this connects to Filbert with the same configuration. */
@AutoConfiguration(beforeName = {
    "org.springframework.boot.autoconfigure.hazelcast.HazelcastAutoConfiguration",
    "org.springframework.boot.hazelcast.autoconfigure.HazelcastAutoConfiguration",
    "org.springframework.boot.autoconfigure.cache.CacheAutoConfiguration",
    "org.springframework.boot.cache.autoconfigure.CacheAutoConfiguration",
})
@ConditionalOnProperty(name = "filbert.enabled", matchIfMissing = true)
@ConditionalOnMissingBean({HazelcastInstance.class, ClientConfig.class})
public class FilbertAutoConfiguration {
    /** It lets {@code @SpringAware} code have beans, if the application has {@code hazelcast-spring}. */
    private static final String MANAGED_CONTEXT = "com.hazelcast.spring.context.SpringManagedContext";

    @Bean(name = "hazelcastInstance", destroyMethod = "shutdown")
    @Conditional(MemberIsConfigured.class)
    HazelcastInstance hazelcastInstance(ObjectProvider<Config> bean, ApplicationContext context) {
        Environment environment = context.getEnvironment();
        Config member = bean.getIfAvailable(() -> MemberFile.find(environment, context).orElseThrow().read());
        if (member.getClassLoader() == null) {
            member.setClassLoader(context.getClassLoader());
        }
        if (member.getManagedContext() == null && ClassUtils.isPresent(MANAGED_CONTEXT, context.getClassLoader())) {
            Class<?> type = ClassUtils.resolveClassName(MANAGED_CONTEXT, context.getClassLoader());
            member.setManagedContext((ManagedContext) context.getAutowireCapableBeanFactory().createBean(type));
        }
        return Filbert.newHazelcastInstance(member, Filbert.connection(member, environment::getProperty));
    }

    static final class MemberIsConfigured implements ConfigurationCondition {
        @Override
        public ConfigurationPhase getConfigurationPhase() {
            return ConfigurationPhase.REGISTER_BEAN;
        }

        @Override
        public boolean matches(ConditionContext context, AnnotatedTypeMetadata metadata) {
            return context.getBeanFactory().getBeanNamesForType(Config.class, true, false).length > 0
                || MemberFile.find(context.getEnvironment(), context.getResourceLoader()).isPresent();
        }
    }
}
