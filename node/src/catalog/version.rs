//! A record's own version, as a file gives it.

use anyhow::{Context, Result};
use jiff::{Timestamp, civil::DateTime, tz::Offset};
use serde_json::value::RawValue;

/// A whole number is itself, and a date is its microseconds since 1970. A date without an offset
/// is taken as UTC, so that every member reads it alike.
pub(super) fn parse(json: &RawValue) -> Result<i64> {
    let text = serde_json::from_str::<String>(json.get()).unwrap_or_else(|_| json.get().into());
    let text = text.trim();
    let date = || text.parse::<Timestamp>().or_else(|_| Offset::UTC.to_timestamp(text.parse::<DateTime>()?));
    let version = text.parse().ok().or_else(|| Some(date().ok()?.as_microsecond()));
    version.with_context(|| {
        format!("{json:.60} is neither a whole number of 64 bits nor a date such as 2026-03-01T12:00:00Z")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(json: &str) -> Option<i64> {
        parse(&RawValue::from_string(json.into()).unwrap()).ok()
    }

    #[test]
    fn numbers_and_dates_are_read_and_nothing_is_guessed() {
        assert_eq!(["7", r#""007""#, "-1"].map(version), [Some(7), Some(7), Some(-1)]);
        for date in ["1970-01-02", "1970-01-02 00:00", "1970-01-02T00:00:00.000Z", "1970-01-02T02:00:00+02:00"] {
            assert_eq!(version(&format!("{date:?}")), Some(86_400_000_000), "{date}");
        }
        for other in ["1.5", "null", r#""1.2.3""#, r#""03/04/2026""#, r#""""#, "99999999999999999999"] {
            assert_eq!(version(other), None, "{other}");
        }
    }
}
