//! The kinds of value that settings have. Bounds are written as a user would write them.

use std::time::Duration;

use bytesize::ByteSize;

use crate::{features, memory::Max};

/// Parses a duration as `humantime` does, but refuses the huge numbers on whose sum that would panic.
pub fn parse_duration(text: &str) -> Result<Duration, humantime::DurationError> {
    if text.len() > 255 || text.split(|c: char| !c.is_ascii_digit() && !c.is_whitespace()).any(|it| it.trim().len() > 9)
    {
        return Err(humantime::DurationError::NumberOverflow);
    }
    humantime::parse_duration(text)
}

/// How one kind of value is read from text. The numeric forms hold their least and greatest values.
pub(super) const MAX_VALUE_BYTES: usize = 2048;

pub(super) trait Form {
    type Value;

    fn parse(&self, text: &str) -> Option<Self::Value>;

    /// The words that complete "the value must be".
    fn expected(&self) -> String;
}

pub(crate) struct Count(pub u32, pub u32);
pub(super) struct Bytes(pub(super) &'static str, pub(super) &'static str);
pub(super) struct Time(pub(super) &'static str, pub(super) &'static str);
pub(super) struct OneOf<T: 'static>(pub(super) &'static [(&'static str, T)]);
pub(super) struct Switch;
/// Empty text stands for `None`.
pub(super) struct Text;
/// Names of the user's classes.
pub(super) struct Code;
pub(super) struct Features;
pub(super) struct MemoryMax;

fn within<T: PartialOrd>(text: &str, least: &str, most: &str, read: impl Fn(&str) -> Option<T>) -> Option<T> {
    let range = read(least)?..=read(most)?;
    read(text).filter(|value| range.contains(value))
}

impl Form for Count {
    type Value = u32;

    fn parse(&self, text: &str) -> Option<u32> {
        text.parse().ok().filter(|count| (self.0..=self.1).contains(count))
    }

    fn expected(&self) -> String {
        format!("from {} to {}", self.0, self.1)
    }
}

impl Form for Bytes {
    type Value = u64;

    fn parse(&self, text: &str) -> Option<u64> {
        within(text, self.0, self.1, |text| text.parse().ok().map(|size: ByteSize| size.as_u64()))
    }

    fn expected(&self) -> String {
        format!("from {} to {}", self.0, self.1)
    }
}

impl Form for Time {
    type Value = Duration;

    fn parse(&self, text: &str) -> Option<Duration> {
        within(text, self.0, self.1, |text| parse_duration(text).ok())
    }

    fn expected(&self) -> String {
        format!("from {} to {}", self.0, self.1)
    }
}

impl<T: Copy> Form for OneOf<T> {
    type Value = T;

    fn parse(&self, text: &str) -> Option<T> {
        self.0.iter().find(|(word, _)| *word == text).map(|&(_, value)| value)
    }

    fn expected(&self) -> String {
        Vec::from_iter(self.0.iter().map(|(word, _)| format!("`{word}`"))).join(" or ")
    }
}

impl Form for Switch {
    type Value = bool;

    fn parse(&self, text: &str) -> Option<bool> {
        OneOf(&[("true", true), ("on", true), ("false", false), ("off", false)]).parse(text)
    }

    fn expected(&self) -> String {
        "`true` or `false`".into()
    }
}

impl Form for Text {
    type Value = Option<String>;

    fn parse(&self, text: &str) -> Option<Option<String>> {
        (text.len() <= 255).then(|| (!text.is_empty()).then(|| text.into()))
    }

    fn expected(&self) -> String {
        "text of up to 255 bytes".into()
    }
}

impl Form for Code {
    type Value = filbert_protocol::Name;

    fn parse(&self, text: &str) -> Option<Self::Value> {
        (text.len() <= MAX_VALUE_BYTES).then(|| text.trim().into())
    }

    fn expected(&self) -> String {
        format!("text of up to {MAX_VALUE_BYTES} bytes")
    }
}

impl Form for Features {
    type Value = Vec<&'static str>;

    fn parse(&self, text: &str) -> Option<Self::Value> {
        let feature = |name: &str| features::OPTIONAL.iter().copied().find(|&feature| feature == name.trim());
        text.split_terminator(',').map(feature).collect()
    }

    fn expected(&self) -> String {
        match features::OPTIONAL {
            [] => "nothing, since this release has no optional feature".into(),
            names => format!("some of `{}`", names.join(",")),
        }
    }
}

impl Form for MemoryMax {
    type Value = Max;

    fn parse(&self, text: &str) -> Option<Max> {
        let word = OneOf(&[("auto", Max::Auto), ("none", Max::None)]).parse(text);
        word.or_else(|| Bytes("1MB", "1PB").parse(text).map(Max::Bytes))
    }

    fn expected(&self) -> String {
        "`auto`, `none`, or from 1MB to 1PB".into()
    }
}
