package libraries.stock;

import static org.assertj.core.api.Assertions.assertThat;

import java.math.BigDecimal;
import java.util.List;
import libraries.Employee;
import libraries.Staff;
import org.junit.jupiter.api.Test;

/** No worker is connected, so the members read the entities' fields themselves. */
class QueriesTest extends Staff {
    @Test
    void entitiesAreFoundByIdAndDeleted() {
        assertThat(employees.findById("Ada")).map(Employee::getAge).hasValue(36);
        employees.deleteById("Ada");

        assertThat(employees.existsById("Ada")).isFalse();
        assertThat(employees.count()).isEqualTo(4);
    }

    @Test
    void derivedQueriesCompareNumbers() {
        assertThat(names(employees.findByAgeBetween(36, 52))).containsExactlyInAnyOrder("Ada", "Alan", "Edsger");
        assertThat(names(employees.findByRemoteTrueAndAgeLessThan(50))).containsExactlyInAnyOrder("Ada", "Barbara");
        assertThat(names(employees.findBySalaryGreaterThanOrMentor(new BigDecimal("5200.30"), "Grace")))
                .containsExactlyInAnyOrder("Ada", "Barbara", "Grace");
    }

    @Test
    void derivedQueriesMatchText() {
        assertThat(names(employees.findByNameStartingWith("A"))).containsExactlyInAnyOrder("Ada", "Alan");
        assertThat(names(employees.findByNameIgnoreCase("gRACE"))).containsExactly("Grace");
        assertThat(names(employees.findByNameIn(List.of("Alan", "Ken")))).containsExactly("Alan");
    }

    @Test
    void derivedQueriesMatchEnums() {
        assertThat(names(employees.findByTeam(Employee.Team.SALES))).containsExactlyInAnyOrder("Barbara", "Grace");
        assertThat(employees.countByTeam(Employee.Team.RESEARCH)).isEqualTo(3);
    }

    @Test
    void derivedQueriesReadNullsAndNestedObjects() {
        assertThat(names(employees.findByMentorIsNull())).containsExactlyInAnyOrder("Ada", "Grace");
        assertThat(names(employees.findByAddressCity("London"))).containsExactlyInAnyOrder("Ada", "Alan");
    }

    @Test
    void aDerivedQueryDeletes() {
        assertThat(names(employees.deleteByAgeGreaterThan(50))).containsExactlyInAnyOrder("Edsger", "Grace");
        assertThat(names(employees.findAll())).containsExactlyInAnyOrder("Ada", "Alan", "Barbara");
    }

    @Test
    void aDeclaredQueryTakesArguments() {
        assertThat(names(employees.seniorsIn(40, "London"))).containsExactly("Alan");
    }
}
