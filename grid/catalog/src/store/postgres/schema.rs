//! The tables, triggers and statements of a store in PostgreSQL.
//!
//! A column such as one of `jsonb` does not give back the bytes that went in. For such a row the *originals* have the bytes,
//! beside a hash of what the column made of them. They count for as long as the column still has that.

use super::session::{Fault, Session};
use crate::store::sql::{Column, Table};

/// PostgreSQL cuts names off at 63 bytes, and the longest that is added here has 18.
const MAX_NAME_BYTES: usize = 45;
const TRIGGERS: [&str; 2] = ["filbert_capture", "filbert_capture_all"];

const FIND_TABLE: &str =
    "SELECT n.nspname::text, c.relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid = coalesce(to_regclass($1), to_regclass(lower($1)))";
const COLUMNS: &str = "SELECT attname::text, format_type(atttypid, NULL), attnotnull,
        attnotnull AND NOT atthasdef AND attidentity = ''
    FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum";
const UNIQUE_INDEX: &str = "SELECT FROM pg_index i JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[0]
    WHERE i.indrelid = to_regclass($1) AND a.attname = $2::text AND i.indisunique AND i.indimmediate AND i.indnkeyatts = 1
        AND i.indpred IS NULL";

/// Each query for rows gives the record and the version first.
pub(super) struct Statements {
    pub(super) records_by_id: String,
    pub(super) records: String,
    /// Gives a row for each id that the table has taken as it is.
    pub(super) put_records: String,
    pub(super) delete_records: String,
    pub(super) forget_originals: String,
    pub(super) notes_by_key: String,
    pub(super) notes: String,
    pub(super) put_notes: String,
    pub(super) delete_notes: String,
    /// Gives whether the triggers are there, and whether they have captured anything.
    pub(super) poll: String,
    pub(super) captured: String,
    /// Forgets the captures that this transaction has caused, and gives a row if the ids have others.
    pub(super) has_captures: String,
    pub(super) take_captures: String,
}

/// The names of a store's objects, quoted and with their schema.
struct Names {
    table: String,
    notes: String,
    captures: String,
    originals: String,
    function: String,
    schema: String,
    /// An index is in its table's schema, and is named without it.
    order: String,
}

/// The service's own columns.
struct Columns<'c> {
    id: &'c Column,
    record: &'c Column,
    version: Option<&'c Column>,
}

/// Takes the table for this session, and makes what the store needs. The table itself is made if there is none.
pub(super) fn prepare(session: &mut Session, table: &Table) -> Result<Statements, Fault> {
    if !session.has_rows("SELECT WHERE current_setting('server_encoding') IN ('UTF8', 'SQL_ASCII')", &[])? {
        return Err(Fault::Refused("the database's encoding must be UTF8".into()));
    }
    let names = Names::find(session, table)?;
    // This also waits out an earlier session of this member's, whose last commit may still be under way.
    if !session.has_rows("SELECT WHERE pg_try_advisory_lock(hashtextextended('filbert ' || $1, 0))", &[&names.table])? {
        return Err(Fault::Busy("another member is keeping its copy in this table".into()));
    }
    let column = |row: &tokio_postgres::Row| Column {
        name: row.get(0),
        declared_type: row.get(1),
        is_not_null: row.get(2),
        is_required: row.get(3),
    };
    let columns = Vec::from_iter(session.rows(COLUMNS, &[&names.table])?.iter().map(column));
    let (id, record, version) = table.find_in(&columns).map_err(Fault::Refused)?;
    if let Some(Column { name, declared_type, .. }) =
        version.filter(|it| !["smallint", "integer", "bigint"].contains(&&*it.declared_type))
    {
        return Err(Fault::Refused(format!("the versions must be integers, and `{name}` is `{declared_type}`")));
    }
    if !session.has_rows(UNIQUE_INDEX, &[&names.table, &id.name])? {
        return Err(Fault::Refused(format!("`{}` needs a unique index", id.name)));
    }
    // Rows come and go with a partition, and no trigger hears of that.
    if session.has_rows("SELECT FROM pg_class WHERE oid = to_regclass($1) AND relkind <> 'r'", &[&names.table])? {
        return Err(Fault::Refused("it must be a plain table, and not partitioned".into()));
    }
    if session.has_rows("SELECT WHERE pg_get_serial_sequence($1, $2) IS NOT NULL", &[&names.table, &id.name])? {
        tracing::warn!(
            table = table.name,
            "its ids come from a sequence, which must give none that another site's gives"
        );
    }
    let columns = Columns { id, record, version };
    let Triggers { script, are_there, have_missed_nothing } = columns.triggers(&names);
    let mut holds = |condition: &str| session.has_rows(&format!("SELECT WHERE {condition}"), &[]);
    if !(holds(&are_there)? && holds(&have_missed_nothing)?) {
        session.set_up(&script)?;
    }
    Ok(columns.statements(&names, &format!("{are_there} AND {have_missed_nothing}")))
}

impl Names {
    fn find(session: &mut Session, table: &Table) -> Result<Self, Fault> {
        let with_schema = |name: &str| Vec::from_iter(name.splitn(2, '.').map(quoted)).join(".");
        let given = with_schema(&table.name);
        if table.name.rsplit('.').next().unwrap_or_default().len() > MAX_NAME_BYTES {
            return Err(Fault::Refused(format!("a table's name may have {MAX_NAME_BYTES} bytes")));
        }
        if !session.has_rows(FIND_TABLE, &[&given])? {
            // The service may be in the middle of a migration.
            if session.has_rows(FIND_TABLE, &[&with_schema(&format!("{}_filbert", table.name))])? {
                return Err(Fault::Busy(
                    "the table has gone; make it again, and it is filled from the other keepers".into(),
                ));
            }
            tracing::warn!(table = table.name, "the database has no such table, so it is made");
            let [id, record] = [&table.id, &table.record].map(|name| quoted(name));
            let version = table.new_version().map(|name| format!(", {} bigint", quoted(name))).unwrap_or_default();
            session.script(&format!("CREATE TABLE {given} ({id} text PRIMARY KEY, {record} text{version})"))?;
        }
        let found =
            session.rows(FIND_TABLE, &[&given])?.pop().ok_or_else(|| Fault::Busy("the table has gone".into()))?;
        let schema: String = found.get(0);
        let name: String = found.get(1);
        let named = |end: &str| format!("{}.{}", quoted(&schema), quoted(&format!("{name}{end}")));
        Ok(Self {
            table: named(""),
            notes: named("_filbert"),
            captures: named("_filbert_captures"),
            originals: named("_filbert_originals"),
            function: named("_filbert_capture"),
            schema: quoted(&schema),
            order: quoted(&format!("{name}_filbert_order")),
        })
    }
}

struct Triggers {
    /// Makes them, and all else that the store needs.
    script: String,
    /// Two conditions. The second can be tested only if the first holds.
    are_there: String,
    have_missed_nothing: String,
}

impl Columns<'_> {
    /// The id of a row as text, which compares by its bytes.
    fn id(&self, row: &str) -> String {
        format!("({row}.{}::text COLLATE \"C\")", quoted(&self.id.name))
    }

    fn bytes(&self, row: &str) -> String {
        let column = format!("{row}.{}", quoted(&self.record.name));
        if self.record.declared_type == "bytea" { column } else { format!("convert_to({column}::text, 'UTF8')") }
    }

    fn version(&self, row: &str) -> String {
        self.version.map_or("NULL::bigint".into(), |column| format!("{row}.{}::bigint", quoted(&column.name)))
    }

    fn triggers(&self, Names { table, notes, captures, originals, function, schema, order }: &Names) -> Triggers {
        let parts = |row| format!("{}, {}, {}", self.id(row), self.bytes(row), self.version(row));
        let into_captures = format!("INSERT INTO {captures} (id, record, version)");
        let capture_all = format!("{into_captures} SELECT {} FROM {table} t WHERE {} <> ''", parts("t"), self.id("t"));
        let (old, new) = (self.id("OLD"), self.id("NEW"));
        let relation = format!("to_regclass({})", literal(table));
        let used = Vec::from_iter(
            [Some(self.id), Some(self.record), self.version].into_iter().flatten().map(|it| literal(&it.name)),
        );
        let has_columns = format!(
            "(SELECT count(*) FROM pg_attribute WHERE attrelid = {relation} AND attname IN ({})) = {}",
            used.join(", "),
            used.len()
        );
        // A migration that renames something must not fail the service's writes. A capture of the empty id then says that
        // some were missed.
        let have_missed_nothing = format!("NOT EXISTS (SELECT FROM {captures} WHERE id = '')");
        let body = literal(&format!(
            "BEGIN
                 IF TG_RELID IS DISTINCT FROM {relation} OR NOT {has_columns} THEN
                     INSERT INTO {captures} (id) SELECT '' WHERE {have_missed_nothing};
                 ELSIF TG_OP = 'TRUNCATE' THEN
                     {capture_all};
                 ELSIF TG_OP <> 'UPDATE' OR ({old_row}) IS DISTINCT FROM ({new_row}) THEN
                     IF {old} <> '' THEN {into_captures} VALUES ({old_row}); END IF;
                     IF {new} <> '' AND {new} IS DISTINCT FROM {old} THEN {into_captures} VALUES ({new}, NULL, NULL); END IF;
                 END IF;
                 RETURN NULL;
             END",
            old_row = parts("OLD"),
            new_row = parts("NEW"),
        ));
        let [for_rows, for_all] = TRIGGERS;
        // The function has its owner's rights, so that the service needs none on the captures.
        // Filbert's own writes are not captured, but what they cause through foreign keys and other triggers is.
        // What was written while the triggers were gone is found by capturing every row.
        let script = format!(
            "CREATE TABLE IF NOT EXISTS {notes} (key bytea PRIMARY KEY, note bytea NOT NULL);
             ALTER TABLE {notes} ALTER note SET STORAGE EXTERNAL;
             CREATE TABLE IF NOT EXISTS {originals} (id text COLLATE \"C\" PRIMARY KEY, record bytea NOT NULL, shown bytea NOT NULL);
             CREATE TABLE IF NOT EXISTS {captures} (
                 mark bigserial PRIMARY KEY, id text COLLATE \"C\" NOT NULL, record bytea, version bigint,
                 at timestamptz NOT NULL DEFAULT clock_timestamp(), transaction bigint DEFAULT txid_current(), UNIQUE (id, mark));
             DROP INDEX IF EXISTS {schema}.{order};
             CREATE INDEX {order} ON {table} (({id}::text) COLLATE \"C\");
             DROP FUNCTION IF EXISTS {function}() CASCADE;
             CREATE FUNCTION {function}() RETURNS trigger LANGUAGE plpgsql
                 SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS {body};
             REVOKE ALL ON FUNCTION {function}() FROM PUBLIC;
             CREATE TRIGGER {for_rows} AFTER INSERT OR UPDATE OR DELETE ON {table} FOR EACH ROW
                 WHEN (current_setting('filbert.is_writing', true) IS DISTINCT FROM 'on' OR pg_trigger_depth() > 0)
                 EXECUTE FUNCTION {function}();
             CREATE TRIGGER {for_all} BEFORE TRUNCATE ON {table} EXECUTE FUNCTION {function}();
             ALTER TABLE {table} ENABLE ALWAYS TRIGGER {for_rows}, ENABLE ALWAYS TRIGGER {for_all};
             DELETE FROM {captures} WHERE id = '';
             {capture_all} AND EXISTS (SELECT FROM {notes})",
            id = quoted(&self.id.name),
        );
        let are_there = format!(
            "(SELECT count(*) = 2 FROM pg_trigger g JOIN pg_proc p ON p.oid = g.tgfoid
              WHERE tgrelid = {relation} AND tgname IN ('{for_rows}', '{for_all}') AND tgenabled = 'A' AND prosrc = {body})
             AND {has_columns} AND to_regclass({}) IS NOT NULL",
            literal(captures)
        );
        Triggers { script, are_there, have_missed_nothing }
    }

    fn statements(&self, Names { table, notes, captures, originals, .. }: &Names, are_there: &str) -> Statements {
        let original = |id: &str, shown: &str| {
            format!(
                "coalesce((SELECT o.record FROM {originals} o WHERE o.id = {id} AND o.shown = sha256({shown})), {shown})"
            )
        };
        let (id, bytes, version) = (self.id("t"), self.bytes("t"), self.version("t"));
        let row_of = |wanted: &str| {
            format!(
                "LEFT JOIN LATERAL (SELECT {bytes} AS record, {version} AS version FROM {table} t WHERE {id} = {wanted} LIMIT 1) r ON true"
            )
        };
        let either = |column: &str| format!("CASE WHEN c.id IS NULL THEN r.{column} ELSE c.{column} END");
        Statements {
            records_by_id: format!(
                "SELECT {}, {} FROM unnest($1::text[]) WITH ORDINALITY w (id, place)
                 LEFT JOIN LATERAL (SELECT * FROM {captures} WHERE id = w.id ORDER BY mark LIMIT 1) c ON true
                 {} ORDER BY place",
                original("w.id", &either("record")),
                either("version"),
                row_of("w.id")
            ),
            records: format!(
                "SELECT {}, r.version, r.id FROM (
                     (SELECT {bytes} AS record, {version} AS version, {id} AS id FROM {table} t
                      WHERE {id} >= $1 AND NOT EXISTS (SELECT FROM {captures} c WHERE c.id = {id} OFFSET 0) ORDER BY 3 LIMIT $2)
                     UNION ALL
                     (SELECT DISTINCT ON (id) record, version, id FROM {captures} WHERE id >= $1 ORDER BY id, mark LIMIT $2)
                 ) r ORDER BY r.id LIMIT $2",
                original("r.id", "r.record")
            ),
            put_records: self.put_records(table, originals),
            delete_records: format!("DELETE FROM {table} t WHERE {id} = ANY ($1::text[])"),
            forget_originals: format!(
                "DELETE FROM {originals} o WHERE o.id = ANY ($1::text[]) OR o.id = ANY ($2::text[])
                 AND NOT EXISTS (SELECT FROM {table} t WHERE {id} = o.id AND sha256({bytes}) = o.shown OFFSET 0)
                 AND NOT EXISTS (SELECT FROM {captures} c WHERE c.id = o.id OFFSET 0)"
            ),
            notes_by_key: format!(
                "SELECT (SELECT note FROM {notes} WHERE key = w.key) FROM unnest($1::bytea[]) WITH ORDINALITY w (key, place)
                 ORDER BY place"
            ),
            notes: format!("SELECT key, note FROM {notes} WHERE key >= $1 AND key < $2 ORDER BY key LIMIT $3"),
            put_notes: format!(
                "INSERT INTO {notes} SELECT * FROM unnest($1::bytea[], $2::bytea[])
                 ON CONFLICT (key) DO UPDATE SET note = EXCLUDED.note"
            ),
            delete_notes: format!("DELETE FROM {notes} WHERE key = ANY ($1::bytea[])"),
            poll: format!("SELECT {are_there}, EXISTS (SELECT FROM {captures})"),
            captured: format!(
                "SELECT {}, r.version, c.id, (extract(epoch FROM c.at) * 1000000)::bigint, c.mark
                 FROM (SELECT DISTINCT id FROM (SELECT id FROM {captures} ORDER BY mark LIMIT $1) oldest) w,
                 LATERAL (SELECT id, mark, at FROM {captures} WHERE id = w.id ORDER BY id DESC, mark DESC LIMIT 1) c {}",
                original("c.id", "r.record"),
                row_of("c.id")
            ),
            has_captures: format!(
                "WITH own AS (DELETE FROM {captures} WHERE id = ANY ($1::text[]) AND transaction = txid_current())
                 SELECT FROM {captures} WHERE id = ANY ($1::text[]) AND transaction <> txid_current() LIMIT 1"
            ),
            take_captures: format!(
                "DELETE FROM {captures} WHERE mark = ANY (ARRAY(
                     SELECT c.mark FROM unnest($1::text[], $2::bigint[]) w (id, mark),
                     LATERAL (SELECT mark FROM {captures} WHERE id = w.id AND mark <= w.mark OFFSET 0) c))"
            ),
        }
    }

    fn put_records(&self, table: &str, originals: &str) -> String {
        // Text is not cast, since a cast to `varchar(n)` would cut it short where an assignment fails.
        let from_text = |text: &str, column: &Column| match &*column.declared_type {
            "text" | "character varying" | "character" => text.to_owned(),
            other => format!("{text}::{other}"),
        };
        let record = match &*self.record.declared_type {
            "bytea" => "record".into(),
            _ => from_text("convert_from(record, 'UTF8')", self.record),
        };
        let mut values = vec![(self.id, from_text("id", self.id)), (self.record, record)];
        values.extend(
            self.version.map(|it| (it, if it.is_not_null { "coalesce(version, 0)" } else { "version" }.into())),
        );
        let names = Vec::from_iter(values.iter().map(|(column, _)| quoted(&column.name)));
        let updates = Vec::from_iter(names[1..].iter().map(|name| format!("{name} = EXCLUDED.{name}")));
        format!(
            "WITH given AS (SELECT * FROM unnest($1::text[], $2::bytea[], $3::bigint[]) g (id, record, version)),
             put AS (INSERT INTO {table} AS t ({columns}) OVERRIDING SYSTEM VALUE SELECT {values} FROM given
                 ON CONFLICT ({key}) DO UPDATE SET {updates} RETURNING {id} AS id, {bytes} AS shown),
             both_forms AS (SELECT id, (array_agg(record) FILTER (WHERE is_given))[1] AS record,
                     (array_agg(record) FILTER (WHERE NOT is_given))[1] AS shown
                 FROM (SELECT id, record, true AS is_given FROM given UNION ALL SELECT id, shown, false FROM put) forms GROUP BY id),
             kept AS (INSERT INTO {originals} SELECT id, record, sha256(shown) FROM both_forms WHERE record <> shown)
             SELECT FROM both_forms WHERE record IS NOT NULL AND shown IS NOT NULL",
            columns = names.join(", "),
            values = Vec::from_iter(values.iter().map(|(_, value)| &**value)).join(", "),
            key = names[0],
            updates = updates.join(", "),
            id = self.id("t"),
            bytes = self.bytes("t"),
        )
    }
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
