package libraries.stock;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.time.LocalDate;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

class JdbcTest {
    private static final int BOOKS = 50;
    private static final LocalDate FIRST_DAY = LocalDate.of(2020, 1, 1);

    @AutoClose
    private static Connection connection;

    @BeforeAll
    static void addBooks() throws SQLException {
        connection = DriverManager.getConnection("jdbc:hazelcast://" + System.getProperty("grid.address") + "/");
        try (Statement statement = connection.createStatement()) {
            statement.executeUpdate("CREATE MAPPING books (__key INT, title VARCHAR, price DECIMAL, published DATE) "
                    + "TYPE IMap OPTIONS ('keyFormat' = 'int', 'valueFormat' = 'compact', "
                    + "'valueCompactTypeName' = 'book')");
        }
        try (PreparedStatement insert = connection.prepareStatement("INSERT INTO books VALUES (?, ?, ?, ?)")) {
            for (int n = 0; n < BOOKS; n++) {
                insert.setInt(1, n);
                insert.setString(2, "volume " + n);
                insert.setBigDecimal(3, BigDecimal.valueOf(n, 1));
                insert.setObject(4, FIRST_DAY.plusDays(n));
                assertThat(insert.executeUpdate()).isOne();
            }
        }
    }

    @Test
    void aPreparedQueryGivesTypedColumns() throws SQLException {
        try (PreparedStatement query = connection.prepareStatement("SELECT * FROM books WHERE __key = ?")) {
            query.setInt(1, 12);
            ResultSet book = query.executeQuery();
            assertThat(book.next()).isTrue();
            assertThat(book.getString("title")).isEqualTo("volume 12");
            assertThat(book.getBigDecimal("price")).isEqualByComparingTo("1.2");
            assertThat(book.getObject("published")).isEqualTo(FIRST_DAY.plusDays(12));
            assertThat(book.next()).isFalse();
        }
    }

    @Test
    void aResultComesInPages() throws SQLException {
        try (Statement statement = connection.createStatement()) {
            statement.setFetchSize(7);
            ResultSet titles = statement.executeQuery("SELECT title FROM books ORDER BY published DESC");
            assertThat(column(titles, "title")).hasSize(BOOKS).startsWith("volume 49").endsWith("volume 0");
        }
    }

    @Test
    void aToolFindsTablesAndColumns() throws SQLException {
        DatabaseMetaData database = connection.getMetaData();
        assertThat(column(database.getTables(null, null, "book%", null), "TABLE_NAME")).containsExactly("books");
        assertThat(column(database.getColumns(null, null, "books", null), "COLUMN_NAME"))
                .containsExactly("__key", "title", "price", "published");
    }

    @Test
    void aMistakeIsNamed() throws SQLException {
        try (Statement statement = connection.createStatement()) {
            assertThatThrownBy(() -> statement.executeQuery("SELECT * FROM films"))
                    .isInstanceOf(SQLException.class)
                    .hasMessageContaining("Object 'films' not found");
        }
    }

    private static List<String> column(ResultSet rows, String name) throws SQLException {
        List<String> values = new ArrayList<>();
        while (rows.next()) {
            values.add(rows.getString(name));
        }
        return values;
    }
}
