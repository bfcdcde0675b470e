//! A quantity of data, in the two units that limits have.

use std::{iter::Sum, ops::Add};

use serde::{Deserialize, Serialize};

/// Only maps count entries. In a limit, `usize::MAX` stands for none. Each operation treats the two units apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Amount {
    pub entries: usize,
    pub bytes: usize,
}

impl Amount {
    pub const NONE: Self = Self::bytes(0);

    pub const fn bytes(bytes: usize) -> Self {
        Self { entries: 0, bytes }
    }

    /// Stops at zero.
    #[must_use]
    pub fn less(self, other: Self) -> Self {
        self.zip(other, usize::saturating_sub)
    }

    #[must_use]
    pub fn at_most(self, other: Self) -> Self {
        self.zip(other, usize::min)
    }

    #[must_use]
    pub fn at_least(self, other: Self) -> Self {
        self.zip(other, usize::max)
    }

    pub fn fits_in(self, other: Self) -> bool {
        self.less(other) == Self::NONE
    }

    pub(crate) fn map(self, each: impl Fn(usize) -> usize) -> Self {
        Self { entries: each(self.entries), bytes: each(self.bytes) }
    }

    pub(crate) fn zip(self, other: Self, each: impl Fn(usize, usize) -> usize) -> Self {
        Self { entries: each(self.entries, other.entries), bytes: each(self.bytes, other.bytes) }
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, usize::saturating_add)
    }
}

impl Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::NONE, Self::add)
    }
}
