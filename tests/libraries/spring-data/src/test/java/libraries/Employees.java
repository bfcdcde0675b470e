package libraries;

import java.math.BigDecimal;
import java.util.List;
import org.springframework.data.domain.Page;
import org.springframework.data.domain.Pageable;
import org.springframework.data.hazelcast.repository.HazelcastRepository;
import org.springframework.data.hazelcast.repository.query.Query;

public interface Employees extends HazelcastRepository<Employee, String> {
    List<Employee> findByTeam(Employee.Team team);

    List<Employee> findByAgeBetween(int from, int to);

    List<Employee> findByRemoteTrueAndAgeLessThan(int age);

    List<Employee> findBySalaryGreaterThanOrMentor(BigDecimal salary, String mentor);

    List<Employee> findByMentorIsNull();

    List<Employee> findByAddressCity(String city);

    List<Employee> findByNameStartingWith(String prefix);

    List<Employee> findByNameIgnoreCase(String name);

    List<Employee> findByNameIn(List<String> names);

    Long countByTeam(Employee.Team team);

    List<Employee> deleteByAgeGreaterThan(int age);

    @Query("age >= %s and address.city = '%s'")
    List<Employee> seniorsIn(int age, String city);

    List<Employee> findByTeamOrderByAgeDesc(Employee.Team team);

    List<Employee> findTop2ByRemoteTrueOrderByAgeAsc();

    Page<Employee> findByAgeGreaterThan(int age, Pageable page);
}
