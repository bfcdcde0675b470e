//! Parses dates as standards, people and spreadsheets write them. A date is its microseconds since 1970, in UTC unless
//! it has an offset.

use std::sync::LazyLock;

use jiff::{Timestamp, civil::DateTime, tz::Offset};
use regex::Regex;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

/// A time of day at the end of a date: hours, minutes, seconds, AM or PM, and an offset.
static TIME: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?:t|\s+at\s+|\s+)([0-9]{1,2}):([0-9]{2})(:[0-9]{2}(?:[.,][0-9]+)?)?\s*([ap]m)?\s*(?:z|utc|gmt)?\s*([+-][0-9:]{2,5})?$";
    Regex::new(pattern).expect("the pattern is well formed")
});

/// A date as people write it, which may leave open whether the day or the month comes first.
pub(super) enum Written {
    Clear(i64),
    Ambiguous { day_first: Option<i64>, month_first: Option<i64> },
}

/// Parses a date of digits alone: 2026, 20260325, 202603251305 or 20260325130500.
pub(super) fn digits_as_date(digits: &str) -> Option<i64> {
    digits.get(..4)?.parse::<u16>().ok().filter(|year| (1900..3000).contains(year))?;
    match digits.len() {
        4 => iso(&format!("{digits}-01-01")),
        8 => iso(digits),
        12 | 14 => iso(&format!("{}T{}", &digits[..8], &digits[8..])),
        _ => None,
    }
}

/// Parses XML Schema's month, or its day with an offset: 2026-03 or 2026-03-25Z.
pub(super) fn partial(text: &str) -> Option<i64> {
    match text.split_at_checked(10) {
        Some((day, offset)) if offset.starts_with(['Z', '+', '-']) => iso(&format!("{day}T00:00{offset}")),
        None if text.len() == 7 => iso(&format!("{text}-01")),
        _ => None,
    }
}

pub(super) fn iso(text: &str) -> Option<i64> {
    let date = text.parse::<Timestamp>().or_else(|_| Offset::UTC.to_timestamp(text.parse::<DateTime>()?));
    date.ok().map(Timestamp::as_microsecond)
}

/// Parses a date as people and spreadsheets write it. `text` is in lower case.
pub(super) fn spelt(text: &str) -> Option<Written> {
    let (date, time) = split_time(text)?;
    let is_weekday = |word: &str| WEEKDAYS.iter().any(|day| word.starts_with(day));
    let words = date.split([' ', '\u{a0}', ',', '.', '/', '-']).filter(|word| !word.is_empty() && !is_weekday(word));
    let [a, b, c] = Vec::from_iter(words).try_into().ok()?;
    let number = |word: &str| word.trim_end_matches(['s', 't', 'n', 'd', 'r', 'h']).parse::<usize>().ok();
    let named =
        |word: &str| MONTHS.iter().position(|month| word.len() >= 3 && month.starts_with(word)).map(|at| at + 1);
    let on = |year: &str, month: Option<usize>, day: &str| {
        // Two digits are read as POSIX reads them.
        let year = match (year.len(), year.parse::<u16>().ok()?) {
            (2, year) => year + if year < 69 { 2000 } else { 1900 },
            (4, year) => year,
            _ => return None,
        };
        iso(&format!("{year:04}-{:02}-{:02}T{time}", month?, number(day)?))
    };
    match (named(a), named(b)) {
        (None, month) if a.len() == 4 && a.parse::<u16>().is_ok() => on(a, month.or(number(b)), c).map(Written::Clear),
        (Some(month), _) => on(c, Some(month), b).map(Written::Clear),
        (_, Some(month)) => on(c, Some(month), a).map(Written::Clear),
        // Between dots the day comes first. With a short year both others need two digits, or 1.2.30 would be a date.
        _ if date.contains('.') => {
            on(c, number(b), a).filter(|_| c.len() == 4 || a.len() == 2 && b.len() == 2).map(Written::Clear)
        }
        _ => {
            let day_first = on(c, number(b), a);
            let month_first = on(c, number(a), b);
            day_first.or(month_first).map(|_| Written::Ambiguous { day_first, month_first })
        }
    }
}

/// Splits off the time of day, and puts it in the form of ISO 8601.
fn split_time(text: &str) -> Option<(&str, String)> {
    let Some(found) = TIME.captures(text) else { return Some((text, "00:00".into())) };
    let part = |index| found.get(index).map_or("", |part| part.as_str());
    let hours = match (part(1).parse::<u8>().ok()?, part(4)) {
        (hours, "") => hours,
        (hours @ 1..=12, half) => hours % 12 + if half == "pm" { 12 } else { 0 },
        _ => return None,
    };
    Some((&text[..found.get(0)?.start()], format!("{hours:02}:{}{}{}", part(2), part(3), part(5))))
}
