//! Java's local and offset dates and times. Their years go far past what date libraries hold.

use std::fmt;

use filbert_protocol::{ObjectReader, ObjectWriter, Result};
use jiff::{Timestamp, civil, tz::Offset};

use super::Class;

/// A date, a time or both. The fields that its class does not have are zero.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Temporal {
    pub(super) class: Class,
    year: i32,
    month_day: [u8; 2],
    clock: [u8; 3],
    nano: i32,
    /// Seconds east of UTC.
    offset: i32,
}

impl Temporal {
    fn zero(class: Class) -> Self {
        Self { class, year: 0, month_day: [0; 2], clock: [0; 3], nano: 0, offset: 0 }
    }

    /// Portable has two bytes for the year, and all other formats four.
    pub(super) fn read(class: Class, reader: &mut ObjectReader<'_>, short_year: bool) -> Result<Self> {
        let mut temporal = Self::zero(class);
        if class != Class::Time {
            temporal.year = if short_year { i16::from_be_bytes(reader.array()?).into() } else { reader.int()? };
            temporal.month_day = reader.array()?;
        }
        if class != Class::Date {
            temporal.clock = reader.array()?;
            temporal.nano = reader.int()?;
        }
        if class == Class::OffsetDateTime {
            temporal.offset = reader.int()?;
        }
        Ok(temporal)
    }

    pub(super) fn write(&self, writer: &mut ObjectWriter) {
        if self.class != Class::Time {
            writer.int(self.year).bytes(&self.month_day);
        }
        if self.class != Class::Date {
            writer.bytes(&self.clock).int(self.nano);
        }
        if self.class == Class::OffsetDateTime {
            writer.int(self.offset);
        }
    }

    /// Reads ISO 8601.
    pub(super) fn parse(class: Class, text: &str) -> Option<Self> {
        if class == Class::Time {
            // The parser would also take the time out of a whole date and time.
            let time = text.parse().ok().filter(|_| text.get(2..3) == Some(":"))?;
            return Some(Self::of(class, civil::Date::ZERO.to_datetime(time), 0));
        }
        let pieces = jiff::fmt::temporal::Pieces::parse(text).ok()?;
        let (time, offset) = match (class, pieces.time(), pieces.to_numeric_offset()) {
            (Class::Date, None, None) => (civil::Time::MIN, 0),
            (Class::DateTime, Some(time), None) => (time, 0),
            (Class::OffsetDateTime, Some(time), Some(offset)) => (time, offset.seconds()),
            _ => return None,
        };
        Some(Self::of(class, pieces.date().to_datetime(time), offset))
    }

    /// In UTC, so that all members agree.
    pub(super) fn at_millis(class: Class, millis: i64) -> Option<Self> {
        Some(Self::of(class, Offset::UTC.to_datetime(Timestamp::from_millisecond(millis).ok()?), 0))
    }

    fn of(class: Class, at: civil::DateTime, offset: i32) -> Self {
        let mut temporal = Self { offset, ..Self::zero(class) };
        if class != Class::Time {
            temporal.year = at.year().into();
            temporal.month_day = [at.month(), at.day()].map(i8::cast_unsigned);
        }
        if class != Class::Date {
            temporal.clock = [at.hour(), at.minute(), at.second()].map(i8::cast_unsigned);
            temporal.nano = at.subsec_nanosecond();
        }
        temporal
    }

    /// The instant, and then the offset: to Java, one instant in two zones is two values.
    pub(super) fn rank(&self) -> (i64, i32, i32) {
        let [month, day] = self.month_day.map(i64::from);
        let [hour, minute, second] = self.clock.map(i64::from);
        // Years that start in March have their leap day last.
        let year = i64::from(self.year) - i64::from(month < 3);
        let month = (month + 9) % 12;
        let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
        let days = year * 365 + leap_days + (153 * month + 2) / 5 + day;
        (((days * 24 + hour) * 60 + minute) * 60 + second - i64::from(self.offset), self.nano, self.offset)
    }
}

/// As Java prints it, which is what a string attribute is compared with.
impl fmt::Display for Temporal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { class, year, month_day: [month, day], clock: [hour, minute, second], nano, offset } = *self;
        if class != Class::Time {
            write!(f, "{year:04}-{month:02}-{day:02}{}", if class == Class::Date { "" } else { "T" })?;
        }
        if class != Class::Date {
            write!(f, "{hour:02}:{minute:02}")?;
            match (second, nano) {
                (0, 0) => {}
                (_, 0) => write!(f, ":{second:02}")?,
                _ => write!(f, ":{second:02}.{}", format!("{nano:09}").trim_end_matches("000"))?,
            }
        }
        let sign = if offset < 0 { '-' } else { '+' };
        let minutes = offset.unsigned_abs() / 60;
        match class {
            Class::OffsetDateTime if offset == 0 => f.write_str("Z"),
            Class::OffsetDateTime => write!(f, "{sign}{:02}:{:02}", minutes / 60, minutes % 60),
            _ => Ok(()),
        }
    }
}
