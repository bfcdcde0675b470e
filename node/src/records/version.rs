//! A record's own version, which `--version-field` takes from the file: a whole number or a date.
//!
//! Nothing is guessed. A [`Version`] such as 03/04/2026 keeps each possible reading. The [`Evidence`] of all the rows,
//! or a flag, then gives the one [`Convention`] by which every version of the input is read.

use anyhow::{Context, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::value::RawValue;

use super::{
    Location,
    dates::{Written, digits_as_date, iso, partial, spelt},
};

/// How far in the future a date may be, to allow for time zones and wrong clocks. A later date would beat every real
/// version until that day came.
const MAX_AHEAD: SignedDuration = SignedDuration::from_hours(24);
/// The version of a record that has none, in an input whose other records do. It loses to any other version.
pub(super) const LOWEST: i64 = i64::MIN;

#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct VersionFlags {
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
    /// A date such as 03/04/2026, with each reading that is a valid date.
    Unordered {
        day_first: Option<i64>,
        month_first: Option<i64>,
    },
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
    number: Option<Location>,
    date: Option<Location>,
    compact_date: Option<Location>,
    day_first: Option<Location>,
    month_first: Option<Location>,
    either: Option<Location>,
}

/// How one input writes its versions.
#[derive(Clone, Copy, Default)]
pub(super) struct Convention {
    /// `None` if the order makes no difference to any date in the input.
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
        let written = || {
            Some(match spelt(&text.to_lowercase())? {
                Written::Clear(date) => Self::Date(date),
                Written::Ambiguous { day_first, month_first } => Self::Unordered { day_first, month_first },
            })
        };
        date.or_else(written).with_context(|| {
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
            | (Version::Unordered { day_first: Some(date), .. }, None | Some(DateOrder::Dmy))
            | (Version::Unordered { month_first: Some(date), .. }, None | Some(DateOrder::Mdy)) => date,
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
    pub(super) fn note(&mut self, version: Version, location: &Location) {
        let note = |first: &mut Option<Location>| _ = first.get_or_insert_with(|| location.clone());
        match version {
            Version::Number(_) => note(&mut self.number),
            Version::Date(_) | Version::Unordered { .. } => note(&mut self.date),
            Version::NumberOrDate { number: 10_000.., .. } => note(&mut self.compact_date),
            // A year alone is likelier a serial number.
            Version::NumberOrDate { .. } | Version::Absent => {}
        }
        match version {
            Version::Unordered { month_first: None, .. } => note(&mut self.day_first),
            Version::Unordered { day_first: None, .. } => note(&mut self.month_first),
            Version::Unordered { day_first, month_first } if day_first != month_first => note(&mut self.either),
            _ => {}
        }
    }

    /// Decides how the input's versions are read, or fails if that is ambiguous. Doubts are added to `warnings`.
    pub(super) fn convention(
        self,
        given: &VersionFlags,
        now: Timestamp,
        warnings: &mut Vec<String>,
    ) -> Result<Convention> {
        let are_dates = match (self.number, self.date, self.compact_date) {
            _ if given.of_type.is_some() => given.of_type == Some(VersionType::Date),
            (Some(number), Some(date), _) => {
                bail!("the version is a number in {number} and a date in {date}, and those do not compare")
            }
            (None, None, Some(location)) => {
                warnings.push(format!(
                    "versions such as that in {location} are read as dates; if they are not, say --version-type number"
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
            (None, None, Some(location)) => {
                bail!("the date in {location} may have its day or its month first; say --date-order dmy or mdy")
            }
            (None, None, None) => None,
        };
        Ok(Convention { order, are_dates, horizon: (now + MAX_AHEAD).as_microsecond() })
    }
}
