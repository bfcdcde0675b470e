package libraries;

import java.io.Serializable;
import java.math.BigDecimal;
import org.springframework.data.annotation.Id;
import org.springframework.data.keyvalue.annotation.KeySpace;

/** A plain {@code Serializable} entity, whose class the members do not have. */
@KeySpace("employees")
public class Employee implements Serializable {
    private static final long serialVersionUID = 1;

    @Id
    private final String name;

    private final int age;
    private final boolean remote;
    private final Team team;
    private final BigDecimal salary;
    private final Address address;
    private final String mentor;

    public enum Team { SALES, RESEARCH }

    public Employee(String name, int age, boolean remote, Team team, String salary, String city, String mentor) {
        this.name = name;
        this.age = age;
        this.remote = remote;
        this.team = team;
        this.salary = new BigDecimal(salary);
        this.address = new Address(city);
        this.mentor = mentor;
    }

    public String getName() {
        return name;
    }

    public int getAge() {
        return age;
    }

    static final class Address implements Serializable {
        private static final long serialVersionUID = 1;

        private final String city;

        Address(String city) {
            this.city = city;
        }
    }
}
