//! Paging. A page is found by counting on from the nearest anchor before it, so no member needs to
//! keep more rows than lie between the two.

use std::cmp::Ordering;

use filbert_protocol::{
    Anchors, Data, Error, Found, Paging, Result, Select,
    type_id::{F32, I64, JSON, TEXT},
};
use serde::{Deserialize, Serialize};

use crate::{read::Object, scalar::Scalar};

type Entry = (Data, Data);

/// A compiled [`Paging`].
#[derive(Debug)]
pub struct Pager {
    select: Select,
    anchors: Anchors,
    /// The last entry of the nearest known page before the wanted one.
    anchor: Option<Entry>,
    /// The number of the page that follows the anchor.
    first_page: usize,
    page_size: usize,
    /// How many rows there are from the anchor to the end of the page.
    wanted: usize,
}

/// The first rows after the anchor, and perhaps as many again that are yet to be sorted and dropped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Page {
    rows: Vec<Entry>,
    /// Rows after this one are not needed, since enough earlier rows are known.
    cutoff: Option<Entry>,
}

impl Page {
    pub(crate) fn size(&self) -> usize {
        self.rows.iter().map(|(key, value)| key.size_in_list() + value.size_in_list()).sum()
    }
}

impl Pager {
    /// Ignores the predicate and the comparator.
    ///
    /// # Errors
    /// The page or its anchors make no sense.
    pub fn new(select: &Select, paging: &Paging) -> Result<Self> {
        if !matches!(select, Select::Keys | Select::Values | Select::Entries) {
            return Err(Error::invalid("only keys, values and entries can be paged"));
        }
        let (Ok(page), Ok(page_size @ 1..)) = (usize::try_from(paging.page), usize::try_from(paging.page_size)) else {
            return Err(Error::invalid("a page's number must not be negative, and its size must be positive"));
        };
        let anchors = paging.anchors.clone();
        if !anchors.0.iter().zip(0..).all(|((page, _), expected)| *page == expected) {
            return Err(Error::invalid("the anchors are not those of the first pages, in order"));
        }
        let first = page.min(anchors.0.len());
        let anchor = anchors.0[..first].last().map(|(_, entry)| entry.clone());
        Ok(Self {
            select: select.clone(),
            anchors,
            anchor,
            first_page: first,
            page_size,
            wanted: page_size.saturating_mul(page - first + 1),
        })
    }

    pub(crate) fn add(&self, page: &mut Page, row: Entry) -> Result<()> {
        let rank = self.rank(&row)?;
        let is =
            |side, bound: &Option<Entry>| bound.as_ref().map_or(Ok(true), |it| Ok(rank.order(&self.rank(it)?) == side));
        if is(Ordering::Less, &page.cutoff)? && is(Ordering::Greater, &self.anchor)? {
            page.rows.push(row);
            if page.rows.len() / 2 >= self.wanted {
                self.trim(page)?;
                page.cutoff = page.rows.last().cloned();
            }
        }
        Ok(())
    }

    pub(crate) fn merge(&self, page: &mut Page, other: Page) -> Result<()> {
        other.rows.into_iter().try_for_each(|row| self.add(page, row))
    }

    pub(crate) fn finish(&self, mut page: Page) -> Result<Found> {
        self.trim(&mut page)?;
        Ok(self.cut(page.rows))
    }

    /// The entry after which rows are wanted.
    pub fn anchor(&self) -> Option<&Entry> {
        self.anchor.as_ref()
    }

    /// How many rows are wanted.
    pub fn wanted(&self) -> usize {
        self.wanted
    }

    /// The answer, given the wanted rows in order.
    pub fn cut(&self, rows: Vec<Entry>) -> Found {
        let mut anchors = self.anchors.clone();
        let skipped = self.wanted - self.page_size;
        // A page beyond the end leaves the anchors as they were.
        if skipped <= rows.len() {
            for (rows, number) in rows.chunks_exact(self.page_size).zip(self.first_page..) {
                let anchor = (number as i32, rows[self.page_size - 1].clone());
                match anchors.0.get_mut(number) {
                    Some(known) => *known = anchor,
                    None => anchors.0.push(anchor),
                }
            }
        }
        let rows = rows.into_iter().skip(skipped);
        match self.select {
            Select::Keys => Found::ValuePage(rows.map(|(key, _)| key).collect(), anchors),
            Select::Values => Found::ValuePage(rows.map(|(_, value)| value).collect(), anchors),
            _ => Found::EntryPage(rows.collect(), anchors),
        }
    }

    fn trim(&self, page: &mut Page) -> Result<()> {
        let mut ranked = page.rows.iter().map(|row| Ok((self.rank(row)?, row))).collect::<Result<Vec<_>>>()?;
        ranked.sort_by(|(a, _), (b, _)| a.order(b));
        page.rows = ranked.into_iter().take(self.wanted).map(|(_, row)| row.clone()).collect();
        Ok(())
    }

    fn rank<'a>(&self, (key, value): &'a Entry) -> Result<Rank<'a>> {
        let (name, by) = if self.select == Select::Values { ("values", value) } else { ("keys", key) };
        let object = Object::of(by.packed())?;
        let unordered = || Error::invalid(format!("paging sorts by the {name}, and one of them has no natural order"));
        // The class of a Compact or Portable value may be `Comparable`.
        let unordered = || unordered().for_want_of_code();
        let by = comparable(object)?.ok_or_else(|| object.foreign().unwrap_or_else(unordered))?;
        Ok(Rank { by, key: comparable(Object::of(key.packed())?)?.unwrap_or(Scalar::Null), bytes: key })
    }
}

/// JSON is in the order of its text.
fn comparable(object: Object<'_>) -> Result<Option<Scalar<'_>>> {
    if object.type_id == JSON { Object { type_id: TEXT, ..object }.scalar() } else { object.scalar() }
}

/// A row's place in the order.
struct Rank<'a> {
    by: Scalar<'a>,
    /// Null if the key has parts.
    key: Scalar<'a>,
    bytes: &'a Data,
}

impl Rank<'_> {
    /// Hazelcast breaks a tie by the keys' hash codes. Where those tie too, it loses rows.
    fn order(&self, other: &Rank<'_>) -> Ordering {
        let keys = || match (&self.key, &other.key) {
            (Scalar::Null, Scalar::Null) => self.bytes.cmp(other.bytes),
            // Not by bytes: a client may send an anchor's number back as another type.
            (key, other) => hash_code(key).cmp(&hash_code(other)).then_with(|| key.order(other)),
        };
        self.by.order(&other.by).then_with(keys)
    }
}

/// Java's `hashCode`, for the common types of key.
fn hash_code(key: &Scalar<'_>) -> i32 {
    let fold = |long: i64| (long ^ (long >> 32)) as i32;
    match *key {
        Scalar::Bool(value) => [1237, 1231][usize::from(value)],
        Scalar::Int(value, I64) | Scalar::Instant(value) => fold(value),
        Scalar::Int(value, _) => value as i32,
        Scalar::Float(value, F32) => (value as f32).to_bits() as i32,
        Scalar::Float(value, _) => fold(value.to_bits() as i64),
        Scalar::Char(unit) => unit.into(),
        Scalar::Text(ref text) => {
            text.encode_utf16().fold(0, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
        }
        Scalar::Uuid(high, low) => fold(high ^ low),
        _ => 0,
    }
}
