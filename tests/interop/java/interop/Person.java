package interop;

import com.hazelcast.core.HazelcastJsonValue;
import java.util.List;

/** The client writes a record as Compact without being told how. */
public record Person(String name, int age, String city, double height) {
    static final List<Person> PEOPLE = List.of(
            new Person("ada", 36, "London", 1.5),
            new Person("alan", 41, "London", 1.75),
            new Person("edsger", 72, "Nuenen", 2),
            new Person("grace", 85, "Arlington", 1.25),
            new Person("tony", 26, "Oxford", 1.5));

    HazelcastJsonValue toJson() {
        return new HazelcastJsonValue(
                "{\"name\": \"%s\", \"age\": %s, \"city\": \"%s\", \"height\": %s}".formatted(name, age, city, height));
    }
}
