//! Lists, whose items are addressed by index. The errors and the special indexes are those of Hazelcast.

use filbert_protocol::{Data, Error, ErrorKind, Kind, ListOp, Name, Reply, Result};

use super::{Effect, Sequence, Sequences};
use crate::structures::{Context, KeyLocks, Plan, Planner};

impl Planner<ListOp> for Sequences {
    fn plan(&self, name: &Name, op: &ListOp, _: Context, _: &KeyLocks) -> Plan<Effect> {
        self.with(Kind::List, name, |list| list.plan_list(op)).unwrap_or_else(Plan::fail)
    }
}

impl Sequence {
    fn plan_list(&self, op: &ListOp) -> Result<Plan<Effect>> {
        let size = self.items.len();
        let below = |end: usize, index: i32| {
            let outside = || Error::new(ErrorKind::OutOfRange, format!("index {index} is outside a list of {size}"));
            usize::try_from(index).ok().filter(|&at| at < end).ok_or_else(outside)
        };
        let of_item = |index| below(size, index);
        let between_items = |index| below(size + 1, index);
        let item_at = |at: usize| Reply::Value(self.items.get(at).cloned());
        let insert = |at: usize, item: &Data| Effect::Insert { at, item: item.clone() };
        let found = |at: Option<usize>| Plan::read(Reply::Int(at.map_or(-1, |at| at as i32)));
        Ok(match *op {
            ListOp::Add { ref item } => Plan::write(Reply::Flag(true), [Effect::Append(item.clone())]),
            ListOp::AddAll { ref items } => Plan::write(Reply::Flag(!items.is_empty()), self.appending(items)),
            ListOp::Get { index } => Plan::read(item_at(of_item(index)?)),
            ListOp::Set { index, ref item } => {
                let at = of_item(index)?;
                Plan::write(item_at(at), [Effect::Replace { at, item: item.clone() }])
            }
            ListOp::Insert { index, ref item } => Plan::write(Reply::Done, [insert(between_items(index)?, item)]),
            ListOp::InsertAll { index, ref items } => {
                Plan::write(Reply::Flag(!items.is_empty()), Self::inserting(between_items(index)?, items))
            }
            ListOp::RemoveAt { index } => {
                let at = of_item(index)?;
                Plan::write(item_at(at), [Effect::Remove { at, count: 1 }])
            }
            ListOp::IndexOf { ref item } => found(self.items.index_of(item)),
            ListOp::LastIndexOf { ref item } => found(self.items.iter().rposition(|other| other == item)),
            ListOp::Slice { from: -1, to: -1 } | ListOp::Items => self.all(),
            ListOp::Slice { from, to } => {
                let to = if to == -1 { size as i32 } else { to };
                between_items(from.min(0)).and(between_items(to.max(0)))?;
                if from > to {
                    return Err(Error::invalid(format!("a slice cannot run from {from} back to {to}")));
                }
                Plan::read(Reply::Values(self.slice(from as usize..to as usize)))
            }
            ListOp::Remove { ref item } => self.remove(item),
            ListOp::RemoveAll { ref items } => self.remove_or_retain(items, false),
            ListOp::RetainAll { ref items } => self.remove_or_retain(items, true),
            ListOp::Contains { ref item } => self.contains_all(std::slice::from_ref(item)),
            ListOp::ContainsAll { ref items } => self.contains_all(items),
            ListOp::Size => Plan::read(Reply::Count(size as u64)),
            ListOp::IsEmpty => Plan::read(Reply::Flag(size == 0)),
            ListOp::Clear => self.clear(),
        })
    }
}
