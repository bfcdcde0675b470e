package libraries;

import com.hazelcast.client.HazelcastClient;
import com.hazelcast.client.config.ClientConfig;
import com.hazelcast.core.HazelcastInstance;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.TestInstance;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.data.hazelcast.repository.config.EnableHazelcastRepositories;

/** Gives each test a repository with the same five employees. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
public abstract class Staff {
    @AutoClose
    private final ConfigurableApplicationContext context = new AnnotationConfigApplicationContext(Application.class);

    protected final Employees employees = context.getBean(Employees.class);

    protected static List<String> names(Iterable<Employee> found) {
        List<String> names = new ArrayList<>();
        found.forEach(employee -> names.add(employee.getName()));
        return names;
    }

    @BeforeEach
    void hire() {
        employees.deleteAll();
        employees.saveAll(List.of(
                new Employee("Ada", 36, true, Employee.Team.RESEARCH, "5200.50", "London", null),
                new Employee("Alan", 41, false, Employee.Team.RESEARCH, "4800", "London", "Ada"),
                new Employee("Barbara", 29, true, Employee.Team.SALES, "3900", "Boston", "Grace"),
                new Employee("Edsger", 52, true, Employee.Team.RESEARCH, "5200.25", "Austin", "Alan"),
                new Employee("Grace", 60, false, Employee.Team.SALES, "6100", "Boston", null)));
    }

    @EnableHazelcastRepositories(basePackageClasses = Employees.class)
    static class Application {
        @Bean
        HazelcastInstance hazelcastInstance() {
            ClientConfig config = new ClientConfig();
            config.getNetworkConfig().addAddress(System.getProperty("grid.address"));
            config.getNetworkConfig().getAutoDetectionConfig().setEnabled(false);
            config.getConnectionStrategyConfig().getConnectionRetryConfig().setClusterConnectTimeoutMillis(30_000);
            return HazelcastClient.newHazelcastClient(config);
        }
    }
}
