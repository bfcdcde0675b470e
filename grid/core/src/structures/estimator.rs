//! Cardinality estimators, which count distinct items in 16 KiB each, with a standard error of 0.8%.
//!
//! A client sends only a 64-bit hash of each item. The estimator is a HyperLogLog sketch of 2^14 registers: a hash
//! chooses one by its high bits, and raises it to the hash's *rank*, which is one more than its trailing zeros. Effects
//! carry registers and ranks, and never the library's own form, so a new version of the library is no new format. An
//! item that raises no register is no write at all, which is the usual case once an estimator has seen many.

use std::{collections::BTreeMap, sync::Arc};

use filbert_protocol::{EstimatorOp, Kind, Moment, Name, Reply};
use hyperloglockless::HyperLogLog;
use serde::{Deserialize, Serialize};

use super::{
    Amount, Context, Effects, Events, Footprint, KeyLocks, Plan, Planner, Stored, Structure, StructureId, footprint,
};

/// How many bits of a hash choose its register. Stored effects depend on this.
const PRECISION: u8 = 14;
const REGISTERS: usize = 1 << PRECISION;
/// The sketch keeps the sum of 2^-rank in an `f64`. Up to this rank the sum is exact, so copies give the same estimate
/// in whatever order their registers were raised. It is enough to count 10^15 items.
const MAX_RANK: u8 = f64::MANTISSA_DIGITS as u8 - PRECISION;

/// A snapshot shares each sketch until the next write to it.
#[derive(Default)]
pub(super) struct Estimators(BTreeMap<Name, Arc<HyperLogLog>>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    /// Raises each of these registers to at least its rank.
    Raise(Vec<Register>),
    Drop,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Register {
    index: u16,
    rank: u8,
}

impl Register {
    fn of(hash: u64) -> Self {
        Self { index: (hash >> (64 - PRECISION)) as u16, rank: MAX_RANK.min(hash.trailing_zeros() as u8 + 1) }
    }

    /// A hash that has this index and rank. `None` if no hash has, as may be the case in a damaged file.
    fn hash(self) -> Option<u64> {
        let is_possible = usize::from(self.index) < REGISTERS && (1..=MAX_RANK).contains(&self.rank);
        is_possible.then(|| u64::from(self.index) << (64 - PRECISION) | 1 << (self.rank - 1))
    }

    /// The registers of a sketch that are above zero.
    fn all_in(sketch: &HyperLogLog) -> impl Iterator<Item = Self> {
        (0..).zip(sketch.iter()).filter(|&(_, rank)| rank > 0).map(|(index, rank)| Self { index, rank })
    }
}

impl Planner<EstimatorOp> for Estimators {
    fn plan(&self, name: &Name, op: &EstimatorOp, _: Context, _: &KeyLocks) -> Plan<Effect> {
        let sketch = self.0.get(name);
        match *op {
            EstimatorOp::Add { hash } => {
                let register = Register::of(hash.cast_unsigned());
                let current = sketch.map_or(0, |sketch| sketch.parts().0[usize::from(register.index)]);
                Plan::write(Reply::Done, (register.rank > current).then(|| Effect::Raise(vec![register])))
            }
            EstimatorOp::Estimate => {
                Plan::read(Reply::Long(sketch.map_or(0, |sketch| sketch.raw_count().round() as i64)))
            }
        }
    }
}

impl Structure for Estimators {
    type Key = Name;
    type Effect = Effect;

    fn apply(&mut self, name: &Name, effect: &Effect, _: Moment, _: Events<'_>) {
        match effect {
            Effect::Raise(registers) => {
                // The seed is for hashing items, which the clients have already done.
                let sketch = self.0.entry(name.clone()).or_insert_with(|| HyperLogLog::seeded(PRECISION, 0).into());
                let sketch = Arc::make_mut(sketch);
                registers.iter().filter_map(|register| register.hash()).for_each(|hash| sketch.insert_hash(hash));
            }
            Effect::Drop => _ = self.0.remove(name),
        }
    }

    fn snapshot(&self, _: Moment) -> Effects<Self> {
        let sketches = self.0.clone().into_iter();
        Box::new(sketches.map(|(name, sketch)| (name, Effect::Raise(Register::all_in(&sketch).collect()))))
    }

    fn items_in(_: &Name, _: &Effect) -> Option<(Kind, u64)> {
        Some((Kind::Estimator, 1))
    }

    fn destroy(&self, _: &StructureId) -> Vec<Effect> {
        vec![Effect::Drop]
    }

    fn stored(&self) -> impl Iterator<Item = Stored<'_>> {
        self.0.iter().map(|(name, sketch)| {
            let (_, _, zeros, _) = sketch.parts();
            Stored { kind: Kind::Estimator, name, bytes: (REGISTERS - zeros) * size_of::<Register>() }
        })
    }

    fn footprint(&self) -> Footprint {
        Footprint { structures: self.0.len(), bytes: self.0.len() * REGISTERS }
    }

    fn effect_size(effect: &Effect) -> usize {
        match effect {
            Effect::Raise(registers) => size_of_val(registers.as_slice()),
            Effect::Drop => 0,
        }
    }

    fn creates(&self, name: &Name, effect: &Effect) -> bool {
        matches!(effect, Effect::Raise(_)) && !self.0.contains_key(name)
    }

    /// A sketch has its full size from the first item on.
    fn growth(&self, name: &Name, effect: &Effect) -> Amount {
        Amount::bytes(if self.creates(name, effect) { REGISTERS + footprint::STRUCTURE } else { 0 })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use filbert_protocol::{BackupOp, ErrorKind, FencingToken, PartitionId, Request, UpkeepOp, codec};

    use super::*;
    use crate::{
        memory::Pressure,
        structures::{
            self, page,
            tests::{TestCopy, name},
        },
    };

    fn add(hash: i64) -> Request {
        Request::Estimator(name(), EstimatorOp::Add { hash })
    }

    fn estimate(copy: &mut TestCopy) -> i64 {
        let Ok(Reply::Long(estimate)) = copy.ask(Request::Estimator(name(), EstimatorOp::Estimate)) else { panic!() };
        estimate
    }

    fn filled(items: usize) -> TestCopy {
        let mut copy = TestCopy::default();
        let mut rng = fastrand::Rng::with_seed(1);
        (0..items).for_each(|_| _ = copy.ask(add(rng.i64(..))).unwrap());
        copy
    }

    #[test]
    fn a_few_items_are_counted_exactly_and_a_repeat_is_no_write() {
        // What Hazelcast's Java client sends for the integers from 0 to 4.
        let hashes =
            [8884473748190128367, 3787685307260582462, 1649915423539772495, -6759027506739200533, 6666780309805432177];
        let mut copy = TestCopy::default();
        for (count, hash) in (0..).zip(hashes) {
            assert_eq!(estimate(&mut copy), count);
            assert_eq!(copy.ask(add(hash)), Ok(Reply::Done));
            assert!(copy.plan(&add(hash)).effects.is_empty());
        }
    }

    #[test]
    fn many_items_are_estimated_within_three_percent() {
        for items in [10, 1000, 40_000, 500_000] {
            let error = estimate(&mut filled(items)) as f64 / items as f64 - 1.0;
            assert!(error.abs() < 0.03, "{items} items are off by {error}");
        }
    }

    #[test]
    fn a_snapshot_and_a_restored_backup_have_the_same_registers() {
        let mut original = filled(30_000);
        // These have the highest rank, in the first register and the last.
        for hash in [0, -1 << 50] {
            original.ask(add(hash)).unwrap();
        }
        let mut copy = TestCopy::default();
        copy.apply(original.structures.snapshot(Moment::default()));

        let page = page::encode(original.structures.backup(Moment::default()).collect());
        assert_eq!(page::items_in_page(&page).unwrap(), [(StructureId::new(Kind::Estimator, &name()), 1)]);
        let partition = PartitionId::of_name(&name());
        let mut restored = filled(100_000);
        let restore = BackupOp::Write { partition, is_first: true, age: Duration::ZERO, page: Some(page) };
        restored.ask(Request::Backup(restore)).unwrap();

        let expected = &original.structures.estimators.0[&name()];
        for other in [copy, restored] {
            let sketch = &other.structures.estimators.0[&name()];
            assert!(sketch == expected && sketch.raw_count() == expected.raw_count());
        }
    }

    #[test]
    fn an_estimator_is_listed_and_takes_memory_until_it_is_destroyed() {
        let mut copy = filled(1);
        let structure = StructureId::new(Kind::Estimator, &name());
        let upkeep = |op| Request::Upkeep(PartitionId::of_name(&name()), op);
        assert_eq!(copy.ask(upkeep(UpkeepOp::List)), Ok(Reply::Structures(vec![structure.clone()])));
        assert!(copy.structures.footprint() > REGISTERS && copy.structures.has_data(|_| true));

        copy.ask(upkeep(UpkeepOp::Destroy { structure })).unwrap();
        assert_eq!(copy.ask(upkeep(UpkeepOp::List)), Ok(Reply::Structures(Vec::new())));
        assert_eq!((copy.structures.footprint(), estimate(&mut copy)), (0, 0));
    }

    #[test]
    fn a_full_member_refuses_only_a_new_estimator() {
        let settings = &Default::default();
        let context = Context { now: Moment::default(), wall: Duration::ZERO, token: FencingToken(1), settings };
        let refusal = |copy: TestCopy| {
            copy.structures
                .room_for(&copy.plan(&add(0)).effects, Amount::NONE, Pressure::Full, context)
                .err()
                .map(|it| it.kind())
        };
        assert_eq!((refusal(filled(0)), refusal(filled(1))), (Some(ErrorKind::Full), None));
    }

    #[test]
    fn the_stored_form_is_pinned_and_impossible_registers_are_ignored() {
        let mut copy = TestCopy::default();
        let hash = 5 << 50 | 0b100;
        assert_eq!(codec::encode(&copy.plan(&add(hash)).effects[0])[..], [14, 1, b'n', 0, 1, 5, 3]);

        let registers = [(5, 3), (u16::MAX, 1), (6, 0), (7, u8::MAX)].map(|(index, rank)| Register { index, rank });
        copy.apply([structures::Effect::Estimator(name(), Effect::Raise(registers.into()))]);
        assert_eq!(Vec::from_iter(Register::all_in(&copy.structures.estimators.0[&name()])), registers[..1]);
    }
}
