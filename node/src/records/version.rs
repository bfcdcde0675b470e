//! A record's own version, as a file gives it. Nothing is guessed: 03/04/2026 needs other rows or a flag to settle it.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp, civil::DateTime, tz::Offset};
use regex::Regex;
use serde_json::value::RawValue;

use super::Place;

/// Time zones and clocks account for this much. A later date would beat every real one until it came.
const MAX_AHEAD: SignedDuration = SignedDuration::from_hours(24);
/// Of a record that has none, among those that do. It gives way to any other.
pub(super) const LOWEST: i64 = i64::MIN;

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
    /// How to read 20260325 and 2026, if no other version in the input shows that
    #[arg(long = "version-type", value_name = "TYPE", requires = "field")]
    pub(super) of_type: Option<VersionType>,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(super) enum VersionType {
    Number,
    Date,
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
    /// Digits such as 20260325 or 2026.
    NumberOrDate {
        number: i64,
        date: i64,
    },
    Absent,
}

/// Where each kind of version was first seen.
#[derive(Default)]
pub(super) struct Evidence {
    number: Option<Place>,
    date: Option<Place>,
    compact_date: Option<Place>,
    day_first: Option<Place>,
    month_first: Option<Place>,
    either: Option<Place>,
}

/// How one input writes its versions.
#[derive(Clone, Copy, Default)]
pub(super) struct Convention {
    /// `None` if it makes no difference.
    order: Option<DateOrder>,
    are_dates: bool,
    /// The latest date that can be meant.
    horizon: i64,
}

impl Version {
    pub(super) fn parse(json: &RawValue) -> Result<Self> {
        let text = serde_json::from_str::<Option<String>>(json.get())
            .map_or_else(|_| json.get().into(), Option::unwrap_or_default);
        let text = text.trim();
        // DCAT lets `modified` say how often, as R/P1W does, and not when.
        if text.is_empty() || text.starts_with("R/") {
            return Ok(Self::Absent);
        }
        if let Ok(number) = text.parse() {
            return Ok(digits_as_date(text).map_or(Self::Number(number), |date| Self::NumberOrDate { number, date }));
        }
        let date = iso(text).or_else(|| partial(text)).map(Self::Date);
        date.or_else(|| spelt(&text.to_lowercase())).with_context(|| {
            format!("{:.60} is neither a whole number of 64 bits nor a date such as 2026-03-01T12:00:00Z", json.get())
        })
    }
}

impl Convention {
    pub(super) fn settle(self, version: Version) -> Result<i64> {
        let date = match (version, self.order) {
            (Version::Absent, _) => return Ok(LOWEST),
            (Version::Number(number) | Version::NumberOrDate { number, .. }, _) if !self.are_dates => {
                return Ok(number);
            }
            (Version::Number(number), _) => bail!("the version {number} is no date"),
            _ if !self.are_dates => bail!("the version is a date, which does not fit --version-type"),
            (Version::Date(date) | Version::NumberOrDate { date, .. }, _)
            | (Version::Unordered(Some(date), _), None | Some(DateOrder::Dmy))
            | (Version::Unordered(_, Some(date)), None | Some(DateOrder::Mdy)) => date,
            _ => bail!("the date does not fit --date-order"),
        };
        ensure!(
            date <= self.horizon,
            "the version {} is over a day ahead of this clock, and would beat every correction until then",
            Timestamp::from_microsecond(date)?
        );
        Ok(date)
    }
}

impl Evidence {
    pub(super) fn note(&mut self, version: Version, place: &Place) {
        let note = |first: &mut Option<Place>| _ = first.get_or_insert_with(|| place.clone());
        match version {
            Version::Number(_) => note(&mut self.number),
            Version::Date(_) | Version::Unordered(..) => note(&mut self.date),
            Version::NumberOrDate { number: 10_000.., .. } => note(&mut self.compact_date),
            // A year alone is likelier a serial number.
            Version::NumberOrDate { .. } | Version::Absent => {}
        }
        match version {
            Version::Unordered(_, None) => note(&mut self.day_first),
            Version::Unordered(None, _) => note(&mut self.month_first),
            Version::Unordered(one, other) if one != other => note(&mut self.either),
            _ => {}
        }
    }

    /// What the user should know is added to `warnings`.
    pub(super) fn convention(
        self,
        given: &Versioning,
        now: Timestamp,
        warnings: &mut Vec<String>,
    ) -> Result<Convention> {
        let are_dates = match (self.number, self.date, self.compact_date) {
            _ if given.of_type.is_some() => given.of_type == Some(VersionType::Date),
            (Some(number), Some(date), _) => {
                bail!("the version is a number in {number} and a date in {date}, and those do not compare")
            }
            (None, None, Some(place)) => {
                warnings.push(format!(
                    "versions such as that in {place} are read as dates; if they are not, say --version-type number"
                ));
                true
            }
            (_, date, _) => date.is_some(),
        };
        let order = match (self.day_first, self.month_first, self.either) {
            _ if given.order.is_some() => given.order,
            (Some(day), Some(month), _) => bail!("a date has its day first in {day}, and its month first in {month}"),
            (Some(_), None, _) => Some(DateOrder::Dmy),
            (None, Some(_), _) => Some(DateOrder::Mdy),
            (None, None, Some(place)) => {
                bail!("the date in {place} may have its day or its month first; say --date-order dmy or mdy")
            }
            (None, None, None) => None,
        };
        Ok(Convention { order, are_dates, horizon: (now + MAX_AHEAD).as_microsecond() })
    }
}

/// 2026, 20260325, 202603251305 or 20260325130500.
fn digits_as_date(digits: &str) -> Option<i64> {
    digits.get(..4)?.parse::<u16>().ok().filter(|year| (1900..3000).contains(year))?;
    match digits.len() {
        4 => iso(&format!("{digits}-01-01")),
        8 => iso(digits),
        12 | 14 => iso(&format!("{}T{}", &digits[..8], &digits[8..])),
        _ => None,
    }
}

/// As XML Schema writes a month, and a day with its offset: 2026-03 and 2026-03-25Z.
fn partial(text: &str) -> Option<i64> {
    match text.split_at_checked(10) {
        Some((day, offset)) if offset.starts_with(['Z', '+', '-']) => iso(&format!("{day}T00:00{offset}")),
        None if text.len() == 7 => iso(&format!("{text}-01")),
        _ => None,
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
