package shop;

import com.hazelcast.client.config.ClientConfig;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.context.annotation.Bean;
import org.springframework.security.config.Customizer;
import org.springframework.security.config.annotation.web.builders.HttpSecurity;
import org.springframework.security.config.annotation.web.configurers.AbstractHttpConfigurer;
import org.springframework.security.core.userdetails.User;
import org.springframework.security.core.userdetails.UserDetailsService;
import org.springframework.security.web.SecurityFilterChain;
import org.springframework.session.config.annotation.web.http.EnableSpringHttpSession;

/** A shop with carts in its sessions and prices in a cache. It knows the grid only as a Hazelcast address. */
@SpringBootApplication
@EnableCaching
@EnableSpringHttpSession
public class Shop {
    public static void main(String[] args) {
        SpringApplication.run(Shop.class, args);
    }

    @Bean
    ClientConfig clientConfig(@Value("${grid.address}") String address) {
        ClientConfig config = new ClientConfig();
        config.getNetworkConfig().addAddress(address).getAutoDetectionConfig().setEnabled(false);
        config.getConnectionStrategyConfig().getConnectionRetryConfig().setClusterConnectTimeoutMillis(30_000);
        config.getSerializationConfig()
                .getCompactSerializationConfig()
                .addClass(StoredSession.class)
                .addClass(StoredSession.Attribute.class);
        return config;
    }

    @Bean
    SecurityFilterChain security(HttpSecurity http) {
        return http.authorizeHttpRequests(requests -> requests.anyRequest().authenticated())
                .formLogin(Customizer.withDefaults())
                .csrf(AbstractHttpConfigurer::disable)
                .build();
    }

    /** Everyone is a customer, whose password is their name. */
    @Bean
    UserDetailsService customers() {
        return name -> User.withUsername(name).password("{noop}" + name).build();
    }
}
