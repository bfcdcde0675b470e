package differential.scenarios;

import static differential.Deliberate.inAnyOrder;

import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import com.hazelcast.sql.SqlResult;
import com.hazelcast.sql.SqlRow;
import differential.Scenario;
import differential.Show;
import differential.Stage;
import java.time.LocalDate;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;

/** Random statements on one mapping, which {@code %1$s} stands for. Rows are compared with their Java types. */
final class SqlScenario extends Scenario<IMap<Integer, Object>> {
    private static final String MAPPING = "CREATE MAPPING %1$s (__key INT, name VARCHAR, age INT, score DOUBLE, "
            + "born DATE, ok BOOLEAN) TYPE IMap OPTIONS ('keyFormat' = 'int', 'valueFormat' = 'FORMAT', "
            + "'valueCompactTypeName' = 'row')";
    private static final String ROW = " INTO %1$s VALUES (?, ?, ?, ?, ?, ?)";

    private final String table;

    SqlScenario(Stage stage, String format) {
        super(stage, IMap.class, HazelcastInstance::getMap);
        table = '"' + stage.name() + '"';
        stage.client().getSql().executeUpdate(MAPPING.replace("FORMAT", format).formatted(table));
        writes(8, map -> run("SINK" + ROW, row()));
        writes(3, map -> run("INSERT" + ROW, row()));
        writes(2, map -> run("UPDATE %1$s SET age = age + 1, name = ? WHERE " + condition(), name()));
        writes(1, map -> run("DELETE FROM %1$s WHERE __key > 7 AND " + condition()));
        writes(1, map -> run("CREATE INDEX IF NOT EXISTS by_age ON %1$s (age) TYPE SORTED"));
        reads(3, map -> run("SELECT * FROM %1$s WHERE __key = ?", dice.below(12)));
        reads(8, map -> run("SELECT __key, " + expression() + " AS x FROM %1$s WHERE " + condition()));
        reads(3, map -> run("SELECT __key, age FROM %1$s ORDER BY age " + dice.pick("ASC", "DESC")
                + ", __key LIMIT 4 OFFSET " + dice.below(3)));
        reads(3, map -> run("SELECT " + aggregate() + " AS x FROM %1$s WHERE " + condition()));
        reads(3, map -> run("SELECT ok, " + aggregate() + " AS x FROM %1$s GROUP BY ok HAVING COUNT(*) > 1"));
        reads(2, map -> run("SELECT a.__key AS k, b.name FROM %1$s a " + dice.pick("", "LEFT ")
                + "JOIN %1$s b ON a.age = b.__key"));
        writes(1, map -> {
            int key = dice.below(12);
            map.setTtl(key, 1, TimeUnit.HOURS);
            run("UPDATE %1$s SET ok = TRUE WHERE __key = ?", key);
            return map.containsKey(key) ? map.getEntryView(key).getTtl() : null;
        });
        reads(1, map -> run("SELECT DISTINCT name FROM %1$s"));
        reads(1, map -> run(dice.pick("SELECT nothing FROM %1$s", "SELEKT 1", "SELECT * FROM %1$s WHERE age = ?")));
    }

    private Object[] row() {
        return new Object[] {dice.below(12), orNull(name()), orNull(dice.below(6)), orNull(dice.below(9) / 4.0),
            orNull(LocalDate.of(2000 + dice.below(3), 1, 31)), orNull(dice.flip())};
    }

    private Object orNull(Object value) {
        return dice.oneIn(5) ? null : value;
    }

    private String name() {
        return dice.pick("ada", "Ada", "bo", "", "\u00e5sa");
    }

    private String condition() {
        int n = dice.below(6);
        return switch (dice.below(6)) {
            case 0 -> "(" + condition() + dice.pick(" AND ", " OR ") + condition() + ")";
            case 1 -> "NOT (" + condition() + ")";
            case 2 -> dice.pick("age", "score", "__key") + dice.pick(" = ", " <> ", " < ", " >= ") + n;
            case 3 -> dice.pick("age BETWEEN 1 AND " + n, "age IN (1, " + n + ")", "age NOT IN (2, " + n + ")");
            case 4 -> "name " + dice.pick("LIKE 'a%%'", "NOT LIKE '_o'", "> 'ada'", "= ''", "IS NULL");
            default -> dice.pick("ok", "ok IS NOT TRUE", "born > DATE '2001-01-01'", "age IS NOT NULL");
        };
    }

    private String expression() {
        return dice.pick("age + 1", "age * __key", "age / 2", "score * 1.5", "-age", "COALESCE(score, 0.1)",
                "UPPER(name)", "LENGTH(name)", "name || '!'",
                "SUBSTRING(name FROM 2)", "COALESCE(name, 'none')", "CAST(age AS VARCHAR)", "CAST(age AS BIGINT)",
                "CASE WHEN ok THEN 'yes' ELSE name END", "born", "age > 2", "ABS(score - 1)",
                "JSON_VALUE('{\"a\": [1, \"b\"]}', '$.a[1]')", "JSON_ARRAY(age, name)");
    }

    private String aggregate() {
        return dice.pick("COUNT(*)", "COUNT(age)", "COUNT(DISTINCT name)", "SUM(age)", "SUM(score)", "AVG(score)",
                "MIN(name)", "MAX(born)", "MAX(age)");
    }

    /** A write's count is left out, since Hazelcast's is always 0. */
    private Object run(String statement, Object... parameters) {
        note(statement.formatted("t") + " " + Show.of(parameters));
        try (SqlResult result = caller().client().getSql().execute(statement.formatted(table), parameters)) {
            if (!result.isRowSet()) {
                return "done";
            }
            List<List<Object>> rows = new ArrayList<>();
            for (SqlRow row : result) {
                rows.add(IntStream.range(0, row.getMetadata().getColumnCount()).mapToObj(row::getObject).toList());
            }
            List<String> columns = result.getRowMetadata().getColumns().stream()
                    .map(column -> column.getName() + " " + column.getType()).toList();
            return List.of(columns, statement.contains("ORDER BY") ? rows : inAnyOrder(rows));
        }
    }

    @Override
    protected void cleanUp(HazelcastInstance client) {
        client.getSql().executeUpdate("DROP MAPPING " + table);
        super.cleanUp(client);
    }
}
