//! The questions that PostgreSQL's drivers ask about the server when they connect, each as a query that answers it.

pub(super) const VERSION: &str = "16.0";

const SETTINGS: [(&str, &str); 10] = [
    ("client_encoding", "UTF8"),
    ("datestyle", "ISO, YMD"),
    ("search_path", "public"),
    ("server_encoding", "UTF8"),
    ("server_version", VERSION),
    ("server_version_num", "160000"),
    ("standard_conforming_strings", "on"),
    ("timezone", "UTC"),
    ("transaction isolation level", "read committed"),
    ("transaction_isolation", "read committed"),
];

/// Those that change nothing about the answers.
const HARMLESS: [&str; 5] =
    ["application_name", "client_min_messages", "extra_float_digits", "client_encoding", "datestyle"];

/// Whether a statement can be answered as done, with nothing to do.
pub(super) fn is_ignored(verb: &str, text: &str) -> bool {
    let setting = text.split([' ', '=']).filter(|word| !word.is_empty()).nth(1).unwrap_or_default().to_lowercase();
    matches!(verb, "DEALLOCATE" | "DISCARD" | "RESET") || verb == "SET" && HARMLESS.contains(&&*setting)
}

pub(super) fn respelled(text: &str) -> String {
    let plain = Vec::from_iter(text.split_whitespace()).join(" ").to_lowercase().replace("pg_catalog.", "");
    let value = |name: &str| SETTINGS.iter().find(|(known, _)| *known == name).map(|(_, value)| value);
    let asked = plain.strip_prefix("select current_setting('").and_then(|rest| rest.split_once("')"));
    match &*plain {
        _ if let Some((name, value)) = plain.strip_prefix("show ").and_then(|name| Some((name, value(name)?))) => {
            format!("SELECT '{value}' AS \"{name}\"")
        }
        _ if let Some((value, rest)) = asked.and_then(|(name, rest)| Some((value(name)?, rest))) => {
            format!("SELECT '{value}'{rest}")
        }
        "select version()" => {
            format!("SELECT 'PostgreSQL {VERSION} (Filbert {})' AS version", env!("CARGO_PKG_VERSION"))
        }
        "select current_schema()" => "SELECT 'public' AS current_schema".into(),
        "select current_database()" => "SELECT 'hazelcast' AS current_database".into(),
        // SQLAlchemy looks for this type.
        _ if plain.starts_with("select t.oid, typarray from pg_type t") => {
            "SELECT 0 AS oid, 0 AS typarray WHERE FALSE".into()
        }
        _ => text.into(),
    }
}
