package libraries;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import com.hazelcast.core.HazelcastInstance;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.Function;
import org.assertj.core.api.ObjectAssert;
import org.hibernate.Session;
import org.hibernate.SessionFactory;
import org.hibernate.cache.spi.RegionFactory;
import org.hibernate.engine.spi.SessionFactoryImplementor;
import org.hibernate.jpa.HibernatePersistenceConfiguration;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;

/** Two session factories share a database and a second-level cache. One writes, and the other reads. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
public abstract class HibernateScenario {
    @AutoClose("shutdown")
    protected final HazelcastInstance grid = Grid.connect();

    @AutoClose
    private SessionFactory writer;

    @AutoClose
    private SessionFactory reader;

    protected abstract Map<String, String> cacheSettings();

    /** How many entries the grid holds for a region. */
    protected abstract int sizeOf(String region);

    @BeforeAll
    void start() {
        writer = open("create");
        reader = open("none");
    }

    @Test
    void aNewEntityIsReadFromTheGrid() {
        int before = sizeOf(Book.REGION);
        write(session -> session.persist(new Book(1, "Austen", "Emma")));

        assertThat(sizeOf(Book.REGION)).isEqualTo(before + 1);
        assertRead(0, session -> session.find(Book.class, 1).title).isEqualTo("Emma");
    }

    @Test
    void anUpdateAndARemovalReachTheReader() {
        write(session -> session.persist(new Book(2, "Joyce", "Stephen Hero")));
        assertRead(0, session -> session.find(Book.class, 2).title).isEqualTo("Stephen Hero");

        write(session -> session.find(Book.class, 2).title = "A Portrait");
        assertRead(0, session -> session.find(Book.class, 2).title).isEqualTo("A Portrait");

        write(session -> session.remove(session.find(Book.class, 2)));
        assertRead(1, session -> session.find(Book.class, 2)).isNull();
    }

    @Test
    void anEvictedRegionIsLoadedAgain() {
        write(session -> session.persist(new Book(3, "Eliot", "Romola")));
        writer.getCache().evictEntityData(Book.class);
        assertThat(sizeOf(Book.REGION)).isZero();

        assertRead(1, session -> session.find(Book.class, 3).title).isEqualTo("Romola");
        assertRead(0, session -> session.find(Book.class, 3).title).isEqualTo("Romola");
    }

    @Test
    void aWriteInvalidatesACachedQuery() {
        Function<Session, List<String>> titles = session -> session
                .createSelectionQuery("select title from Book where author = 'Woolf' order by id", String.class)
                .setCacheable(true)
                .list();
        write(session -> session.persist(new Book(4, "Woolf", "Orlando")));
        assertRead(1, titles).isEqualTo(List.of("Orlando"));
        assertRead(0, titles).isEqualTo(List.of("Orlando"));

        write(session -> session.persist(new Book(5, "Woolf", "Flush")));
        assertRead(1, titles).isEqualTo(List.of("Orlando", "Flush"));
    }

    private SessionFactory open(String schemaAction) {
        return new HibernatePersistenceConfiguration("library")
                .managedClass(Book.class)
                .jdbcUrl("jdbc:h2:mem:" + getClass().getSimpleName())
                .property("hibernate.hbm2ddl.auto", schemaAction)
                .property("hibernate.cache.use_query_cache", "true")
                .property("hibernate.generate_statistics", "true")
                .properties(cacheSettings())
                .createEntityManagerFactory();
    }

    private void write(Consumer<Session> work) {
        writer.inTransaction(work);
    }

    /** Reads in a new session, which must send this many statements to the database. */
    private <T> ObjectAssert<T> assertRead(int statements, Function<Session, T> work) {
        // A session ignores what was cached in the same tick of the cache's clock as it began.
        RegionFactory regions = reader.unwrap(SessionFactoryImplementor.class).getCache().getRegionFactory();
        long now = regions.nextTimestamp();
        await().pollInterval(Duration.ofMillis(1)).until(() -> regions.nextTimestamp() > now);

        reader.getStatistics().clear();
        T result = reader.fromTransaction(work);
        assertThat(reader.getStatistics().getPrepareStatementCount()).as("statements").isEqualTo(statements);
        return assertThat(result);
    }
}
