package differential.scenarios;

import static differential.scenarios.Attribute.Type.DATE;
import static differential.scenarios.Attribute.Type.DAY;
import static differential.scenarios.Attribute.Type.DECIMAL;
import static differential.scenarios.Attribute.Type.RANK;

import differential.Deliberate;
import differential.Dice;
import java.math.BigDecimal;
import java.time.LocalDate;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Date;
import java.util.LinkedHashSet;
import java.util.LinkedList;
import java.util.List;

/** A {@link Person} and more, as plain {@code Serializable} objects. Hazelcast's member has these classes. */
@SuppressWarnings("serial") // The collections that the fields hold are serializable.
final class Employee extends Named {
    /** Their order is not that of their names. */
    enum Rank { JUNIOR, SENIOR, CHIEF }

    private final int age;
    private final Long visits;
    private final double score;
    private final boolean active;
    private final Person.Place home;
    private final int[] marks;
    private final List<Person.Place> offices;
    private final Collection<Integer> grades;
    private final Rank rank;
    private final BigDecimal salary;
    private final Date hired;
    private final LocalDate born;

    Employee(Person person, Dice dice) {
        super(person.name());
        age = person.age();
        visits = person.visits();
        score = person.score();
        active = person.active();
        home = person.home();
        marks = Deliberate.indexableInJava(person.marks());
        offices = dice.flip() ? new ArrayList<>(person.offices()) : List.copyOf(person.offices());
        grades = dice.<Collection<Integer>>pick(
                new ArrayList<>(person.marks()), new LinkedList<>(person.marks()), new LinkedHashSet<>(person.marks()),
                Arrays.asList(person.marks().toArray(Integer[]::new)), List.copyOf(person.marks()), null);
        rank = dice.oneIn(6) ? null : (Rank) RANK.sample(dice);
        salary = dice.oneIn(6) ? null : (BigDecimal) DECIMAL.sample(dice);
        hired = dice.oneIn(6) ? null : (Date) DATE.sample(dice);
        born = (LocalDate) DAY.sample(dice);
    }

    @Override
    public String toString() {
        return "Employee" + Arrays.asList(super.toString(), age, visits, score, active, home, Arrays.toString(marks),
                offices, grades, rank, salary, hired == null ? null : hired.getTime(), born);
    }
}
