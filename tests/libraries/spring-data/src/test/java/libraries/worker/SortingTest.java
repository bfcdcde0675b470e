package libraries.worker;

import static org.assertj.core.api.Assertions.assertThat;

import libraries.Employee;
import libraries.Staff;
import org.junit.jupiter.api.Test;
import org.springframework.data.domain.Page;
import org.springframework.data.domain.PageRequest;
import org.springframework.data.domain.Sort;

/** The library sorts with a comparator of its own, which only a worker can run. */
class SortingTest extends Staff {
    @Test
    void allAreSorted() {
        assertThat(names(employees.findAll(Sort.by("age"))))
                .containsExactly("Barbara", "Ada", "Alan", "Edsger", "Grace");
    }

    @Test
    void derivedQueriesSortAndLimit() {
        assertThat(names(employees.findByTeamOrderByAgeDesc(Employee.Team.RESEARCH)))
                .containsExactly("Edsger", "Alan", "Ada");
        assertThat(names(employees.findTop2ByRemoteTrueOrderByAgeAsc())).containsExactly("Barbara", "Ada");
    }

    @Test
    void aLaterPageIsReadDirectly() {
        Page<Employee> page = employees.findAll(PageRequest.of(1, 2, Sort.by("salary").descending()));

        assertThat(names(page)).containsExactly("Edsger", "Alan");
        assertThat(page.getTotalPages()).isEqualTo(3);
    }

    @Test
    void aDerivedQueryIsPaged() {
        Page<Employee> first = employees.findByAgeGreaterThan(30, PageRequest.of(0, 3, Sort.by("name")));
        Page<Employee> last = employees.findByAgeGreaterThan(30, first.nextPageable());

        assertThat(names(first)).containsExactly("Ada", "Alan", "Edsger");
        assertThat(names(last)).containsExactly("Grace");
        assertThat(last.hasNext()).isFalse();
    }
}
