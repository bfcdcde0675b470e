//! A sum that many connections share, such as the bytes in their buffers.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

/// Adds up [`Charge`]s. It refuses none: those who make them look at it, and hold back.
#[derive(Debug)]
// It has its cache line to itself, since it changes all the time.
#[repr(align(64))]
pub struct Budget {
    limit: AtomicUsize,
    used: AtomicUsize,
}

/// A part of a [`Budget`], until it is dropped.
#[derive(Debug)]
pub struct Charge {
    budget: Arc<Budget>,
    amount: usize,
}

impl Budget {
    /// One of which nothing is used.
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit: limit.into(), used: 0.into() })
    }

    /// How much may be used.
    #[inline]
    pub fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    /// Changes the limit.
    pub fn set_limit(&self, limit: usize) {
        self.limit.store(limit, Relaxed);
    }

    /// The sum of all charges.
    #[inline]
    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// Whether more than half is used.
    #[inline]
    pub fn is_tight(&self) -> bool {
        self.used() > self.limit() / 2
    }

    /// Whether more than all is used.
    #[inline]
    pub fn is_spent(&self) -> bool {
        self.used() > self.limit()
    }

    /// Uses so much more.
    #[inline]
    pub fn charge(self: &Arc<Self>, amount: usize) -> Charge {
        let mut charge = Charge { budget: self.clone(), amount: 0 };
        charge.set(amount);
        charge
    }
}

impl Charge {
    /// How large it is.
    pub fn amount(&self) -> usize {
        self.amount
    }

    /// Makes it larger or smaller.
    #[inline]
    pub fn set(&mut self, amount: usize) {
        if amount != self.amount {
            self.budget.used.fetch_add(amount.wrapping_sub(std::mem::replace(&mut self.amount, amount)), Relaxed);
        }
    }

    /// What it is a part of.
    #[inline]
    pub fn budget(&self) -> &Budget {
        &self.budget
    }
}

impl Drop for Charge {
    #[inline]
    fn drop(&mut self) {
        self.set(0);
    }
}
