//! The Java classes of the values that have a built-in serializer.

use filbert_protocol::{Error, Result, type_id::*};

use crate::error::excerpt;

/// Whether a value with this type id is an instance of the class or interface `name`.
pub(super) fn is_instance(type_id: i32, name: &str) -> Result<bool> {
    const ARRAYS: [&str; 9] = ["[B", "[Z", "[C", "[S", "[I", "[J", "[F", "[D", "[Ljava.lang.String;"];
    const FINAL_OR_NUMBER: [&str; 10] =
        ["String", "Boolean", "Character", "Byte", "Short", "Integer", "Long", "Float", "Double", "Number"];
    const NUMBER: &str = "java.lang.Number";
    const TEMPORAL: &str = "java.time.temporal.Temporal";
    let names: &[&str] = match type_id {
        NULL => return Ok(false),
        _ if name == "java.lang.Object" => return Ok(true),
        JSON => return Ok(name == "com.hazelcast.core.HazelcastJsonValue"),
        TEXT_ARRAY..=BYTES => return Ok(name == ARRAYS[(BYTES - type_id) as usize] || name == "java.io.Serializable"),
        BOOL => &["java.lang.Boolean"],
        CHAR => &["java.lang.Character"],
        I8 => &["java.lang.Byte", NUMBER],
        I16 => &["java.lang.Short", NUMBER],
        I32 => &["java.lang.Integer", NUMBER],
        I64 => &["java.lang.Long", NUMBER],
        F32 => &["java.lang.Float", NUMBER],
        F64 => &["java.lang.Double", NUMBER],
        BIG_INTEGER => &["java.math.BigInteger", NUMBER],
        DECIMAL => &["java.math.BigDecimal", NUMBER],
        TEXT => &["java.lang.String", "java.lang.CharSequence"],
        UUID => &["java.util.UUID"],
        INSTANT => &["java.util.Date"],
        DATE => &["java.time.LocalDate", TEMPORAL],
        TIME => &["java.time.LocalTime", TEMPORAL],
        DATE_TIME => &["java.time.LocalDateTime", TEMPORAL],
        OFFSET_DATE_TIME => &["java.time.OffsetDateTime", TEMPORAL],
        COMPACT | PORTABLE if FINAL_OR_NUMBER.iter().any(|class| name.strip_prefix("java.lang.") == Some(class)) => {
            return Ok(false);
        }
        _ => {
            let name = excerpt(name);
            return Err(Error::unsupported(format!("only Java can tell if a value of type id {type_id} is a {name}"))
                .for_want_of_code());
        }
    };
    Ok(names.contains(&name) || matches!(name, "java.lang.Comparable" | "java.io.Serializable"))
}
