use std::{cmp::Reverse, collections::BTreeMap, ops::Bound};

use filbert_protocol::{Cursor, Data};

/// A page ends once it holds this much, whatever was asked for.
const PAGE_BYTES: usize = 4 << 20;

/// Values by key, in an order that depends only on the keys. A scan can thus stop on one copy and
/// go on from another, and neither miss nor repeat a key that stayed.
pub(super) struct Keyed<V>(BTreeMap<(Reverse<Cursor>, Data), V>);

fn slot(key: &Data) -> (Reverse<Cursor>, Data) {
    (Reverse(Cursor::of(key)), key.clone())
}

impl<V> Keyed<V> {
    pub(super) const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub(super) fn get(&self, key: &Data) -> Option<&V> {
        self.0.get(&slot(key))
    }

    pub(super) fn insert(&mut self, key: &Data, value: V) -> Option<V> {
        self.0.insert(slot(key), value)
    }

    pub(super) fn remove(&mut self, key: &Data) -> Option<V> {
        self.0.remove(&slot(key))
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Data, &V)> {
        self.0.iter().map(|((_, key), value)| (key, value))
    }

    /// About `limit` entries from `cursor` on, and where the rest begin.
    pub(super) fn page(&self, cursor: Cursor, limit: u32, size: fn(&V) -> usize) -> (Option<Cursor>, Vec<(&Data, &V)>) {
        let start = (Reverse(cursor), Data::from_bytes(bytes::Bytes::new()));
        let (mut page, mut bytes, mut last) = (Vec::new(), 0, None);
        for ((Reverse(place), key), value) in self.0.range((Bound::Included(start), Bound::Unbounded)) {
            // Keys that share a place must share a page, since the cursor cannot point between them.
            if last.is_some_and(|last| last != *place) && (page.len() >= limit as usize || bytes >= PAGE_BYTES) {
                return (Some(*place), page);
            }
            bytes += key.size() + size(value);
            last = Some(*place);
            page.push((key, value));
        }
        (None, page)
    }
}

impl<V> Default for Keyed<V> {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(test)]
mod tests {
    use filbert_protocol::Plain;

    use super::*;

    #[test]
    fn a_scan_gives_each_lasting_key_once_while_others_come_and_go() {
        let key = |number| Data::from(Plain::I32(number));
        let mut keyed = Keyed::new();
        (0..200).for_each(|number| _ = keyed.insert(&key(number), number));
        let (mut next, mut seen, mut passing) = (Some(Cursor::START), Vec::new(), 100);
        while let Some(cursor) = next {
            let page;
            (next, page) = keyed.page(cursor, 7, |_| 0);
            seen.extend(page.into_iter().map(|(_, &number)| number).filter(|&number| number < 100));
            keyed.remove(&key(passing));
            keyed.insert(&key(passing + 100), passing + 100);
            passing += 1;
        }
        seen.sort_unstable();
        assert_eq!(seen, Vec::from_iter(0..100));
    }
}
