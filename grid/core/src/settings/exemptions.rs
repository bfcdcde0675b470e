//! Keeps a member that was started with fewer settings from losing data.
//!
//! A setting for a pattern may exempt a structure from a general limit or lifetime. A member that was started without
//! that setting would evict or expire the structure's entries, on every copy. So a member adopts such exemptions from
//! the other members, for as long as any of them has them.

use std::time::Duration;

use super::{ByName, DEFAULT_RING_CAPACITY, Settings};
use crate::memory::Eviction;

impl Settings {
    /// Takes each value of `other` that keeps more data than ours, unless our settings state a value of their own.
    pub fn adopt_exemptions(&mut self, other: &Self) {
        self.eviction.adopt(&other.eviction, |eviction| eviction == Eviction::None);
        self.max_entries.adopt(&other.max_entries, |most| (most == 0, most));
        self.max_bytes.adopt(&other.max_bytes, |most| (most == 0, most));
        self.ttl.adopt(&other.ttl, |time: Duration| (time.is_zero(), time));
        self.max_idle.adopt(&other.max_idle, |time: Duration| (time.is_zero(), time));
        // A queue refuses what does not fit, so only a ringbuffer loses anything.
        self.capacity.adopt(&other.capacity, |most| if most == 0 { DEFAULT_RING_CAPACITY } else { most });
    }
}

impl<T: Copy + Ord + Default> ByName<T> {
    /// Of two values, the one for which `keeps` is greater loses less.
    fn adopt<K: Ord>(&mut self, other: &Self, keeps: impl Fn(T) -> K) {
        if self.default == T::default() && keeps(other.default) > keeps(self.default) {
            self.default = other.default;
        }
        let is_exemption = |&(pattern, &value): &(&String, &T)| {
            !self.patterns.contains_key(pattern) && keeps(value) > keeps(self.of(pattern))
        };
        let exemptions = Vec::from_iter(other.patterns.iter().filter(is_exemption));
        self.patterns.extend(exemptions.into_iter().map(|(pattern, &value)| (pattern.clone(), value)));
    }
}

#[cfg(test)]
#[test]
fn only_what_keeps_more_and_was_left_out_is_adopted() {
    let settings = |pairs: &[(&str, &str)]| {
        let layer = pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        super::Layers::at_start(&layer).resolve()
    };
    let stated = [("ttl", "1m"), ("structure.carts.ttl", "2m")];
    let exemptions = [("structure.orders*.ttl", "0s"), ("capacity", "50000")];
    let others = [("ttl", "1h"), ("structure.carts.ttl", "1h"), ("structure.tokens.ttl", "1s"), ("eviction", "lru")];
    let mut own = settings(&stated);
    own.adopt_exemptions(&settings(&[&exemptions[..], &others].concat()));
    assert_eq!(own, settings(&[stated, exemptions].concat()));
}
