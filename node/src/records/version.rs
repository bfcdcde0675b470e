//! A record's own version, as a file gives it. Nothing is guessed: 03/04/2026 needs other rows or a flag to settle it.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail};
use jiff::{Timestamp, civil::DateTime, tz::Offset};
use regex::Regex;
use serde_json::value::RawValue;

use super::Place;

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

#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct Versioning {
    /// A field with each record's own version, a whole number or a date; the highest wins
    #[arg(long = "version-field", value_name = "NAME")]
    pub(super) field: Option<String>,
    /// How to read 03/04/2026, if no date in the input shows that
    #[arg(long = "date-order", value_name = "ORDER", requires = "field")]
    pub(super) order: Option<DateOrder>,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(super) enum DateOrder {
    Dmy,
    Mdy,
}

/// A date is its microseconds since 1970. One without an offset is taken as UTC, so that every member reads it alike.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Version {
    Number(i64),
    Date(i64),
    /// With the day first, and with the month first.
    Unordered(Option<i64>, Option<i64>),
}

/// Where each kind of version was first seen.
#[derive(Default)]
pub(super) struct Evidence {
    number: Option<Place>,
    date: Option<Place>,
    day_first: Option<Place>,
    month_first: Option<Place>,
    either: Option<Place>,
}

impl Version {
    pub(super) fn parse(json: &RawValue) -> Result<Self> {
        let text = serde_json::from_str::<String>(json.get()).unwrap_or_else(|_| json.get().into());
        let text = text.trim();
        let version = text.parse().ok().map(Self::Number).or_else(|| iso(text).map(Self::Date));
        version.or_else(|| spelt(&text.to_lowercase())).with_context(|| {
            format!("{:.60} is neither a whole number of 64 bits nor a date such as 2026-03-01T12:00:00Z", json.get())
        })
    }

    pub(super) fn settle(self, order: Option<DateOrder>) -> Result<i64> {
        match (self, order) {
            (Self::Number(version) | Self::Date(version), _)
            | (Self::Unordered(Some(version), _), None | Some(DateOrder::Dmy))
            | (Self::Unordered(_, Some(version)), None | Some(DateOrder::Mdy)) => Ok(version),
            _ => bail!("the date does not fit --date-order"),
        }
    }
}

impl Evidence {
    pub(super) fn note(&mut self, version: Version, place: &Place) {
        let note = |first: &mut Option<Place>| _ = first.get_or_insert_with(|| place.clone());
        note(if let Version::Number(_) = version { &mut self.number } else { &mut self.date });
        match version {
            Version::Unordered(_, None) => note(&mut self.day_first),
            Version::Unordered(None, _) => note(&mut self.month_first),
            Version::Unordered(one, other) if one != other => note(&mut self.either),
            _ => {}
        }
    }

    /// `None` if it makes no difference.
    pub(super) fn order(self, given: Option<DateOrder>) -> Result<Option<DateOrder>> {
        if let (Some(number), Some(date)) = (self.number, self.date) {
            bail!("the version is a number in {number} and a date in {date}, and those do not compare");
        }
        match (self.day_first, self.month_first, self.either) {
            _ if given.is_some() => Ok(given),
            (Some(day), Some(month), _) => bail!("a date has its day first in {day}, and its month first in {month}"),
            (Some(_), None, _) => Ok(Some(DateOrder::Dmy)),
            (None, Some(_), _) => Ok(Some(DateOrder::Mdy)),
            (None, None, Some(place)) => {
                bail!("the date in {place} may have its day or its month first; say --date-order dmy or mdy")
            }
            (None, None, None) => Ok(None),
        }
    }
}

fn iso(text: &str) -> Option<i64> {
    let date = text.parse::<Timestamp>().or_else(|_| Offset::UTC.to_timestamp(text.parse::<DateTime>()?));
    date.ok().map(Timestamp::as_microsecond)
}

/// A date as people and spreadsheets write it, in lower case.
fn spelt(text: &str) -> Option<Version> {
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
        (None, month) if a.len() == 4 && a.parse::<u16>().is_ok() => on(a, month.or(number(b)), c).map(Version::Date),
        (Some(month), _) => on(c, Some(month), b).map(Version::Date),
        (_, Some(month)) => on(c, Some(month), a).map(Version::Date),
        // Nobody puts the month first between dots. With a short year, it may be a release's number.
        _ if date.contains('.') => {
            on(c, number(b), a).filter(|_| c.len() == 4 || a.len() == 2 && b.len() == 2).map(Version::Date)
        }
        _ => Some(Version::Unordered(on(c, number(b), a), on(c, number(a), b)))
            .filter(|&version| version != Version::Unordered(None, None)),
    }
}

/// The date, and the time as ISO 8601 has it.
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
