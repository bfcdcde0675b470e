//! The messages that begin and end subscriptions.

use super::{cache, frame::Reader, param::Encode};
use crate::{Error, Kind, Name, Purpose, Result, Structure, Subscription};
use {Param::*, Style::*};

/// How a subscription's events are laid out.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    Entry,
    /// An entry of a replicated map, for which an expiry is an eviction.
    ReplicatedEntry,
    Invalidation,
    CacheEntry,
    CacheInvalidation,
    Item,
    Message,
    Directory,
    Record,
}

#[derive(Clone, Copy, PartialEq)]
enum Param {
    Key,
    Filter,
    Values,
    Changes,
    LocalOnly,
}

/// One way to subscribe.
struct Listen {
    /// The type of the message that subscribes.
    subscribe: u32,
    unsubscribe: u32,
    kind: Kind,
    style: Style,
    /// The parameters of the subscribing message, after the name.
    params: &'static [Param],
}

const fn listen(subscribe: u32, unsubscribe: u32, kind: Kind, style: Style, params: &'static [Param]) -> Listen {
    Listen { subscribe, unsubscribe, kind, style, params }
}

const REPLICATED_NEAR_CACHE: u32 = 0x0D_12_00;

/// A subscription is sent by the first row that fits it.
const LISTENS: [Listen; 20] = [
    listen(0x01_19_00, 0x01_1A_00, Kind::Map, Entry, &[Values, Changes, LocalOnly]),
    listen(0x01_18_00, 0x01_1A_00, Kind::Map, Entry, &[Key, Values, Changes, LocalOnly]),
    listen(0x01_17_00, 0x01_1A_00, Kind::Map, Entry, &[Filter, Values, Changes, LocalOnly]),
    listen(0x01_16_00, 0x01_1A_00, Kind::Map, Entry, &[Key, Filter, Values, Changes, LocalOnly]),
    listen(0x01_3F_00, 0x01_1A_00, Kind::Map, Invalidation, &[Changes, LocalOnly]),
    listen(0x0D_0D_00, 0x0D_0E_00, Kind::Map, ReplicatedEntry, &[LocalOnly]),
    listen(0x0D_0C_00, 0x0D_0E_00, Kind::Map, ReplicatedEntry, &[Key, LocalOnly]),
    listen(0x0D_0B_00, 0x0D_0E_00, Kind::Map, ReplicatedEntry, &[Filter, LocalOnly]),
    listen(0x0D_0A_00, 0x0D_0E_00, Kind::Map, ReplicatedEntry, &[Key, Filter, LocalOnly]),
    listen(REPLICATED_NEAR_CACHE, 0x0D_0E_00, Kind::Map, ReplicatedEntry, &[Values, LocalOnly]),
    listen(cache::SUBSCRIBE, 0x13_14_00, Kind::Map, CacheEntry, &[LocalOnly]),
    listen(0x13_1D_00, 0x13_15_00, Kind::Map, CacheInvalidation, &[LocalOnly]),
    listen(0x02_0E_00, 0x02_0F_00, Kind::MultiMap, Entry, &[Values, LocalOnly]),
    listen(0x02_0D_00, 0x02_0F_00, Kind::MultiMap, Entry, &[Key, Values, LocalOnly]),
    listen(0x06_0B_00, 0x06_0C_00, Kind::Set, Item, &[Values, LocalOnly]),
    listen(0x03_11_00, 0x03_12_00, Kind::Queue, Item, &[Values, LocalOnly]),
    listen(0x05_0B_00, 0x05_0C_00, Kind::List, Item, &[Values, LocalOnly]),
    listen(0x04_02_00, 0x04_03_00, Kind::Topic, Message, &[LocalOnly]),
    listen(0x00_09_00, 0x00_0A_00, Kind::Set, Directory, &[LocalOnly]),
    listen(0xC9_20_00, 0xC9_21_00, Kind::Catalog, Record, &[]),
];

/// A message that no member reads, for a subscription that none could serve.
const UNSERVED: u32 = 0xFF_01_00;

pub(super) fn style(code: u32) -> Option<Style> {
    LISTENS.iter().find(|listen| listen.subscribe == code).map(|listen| listen.style)
}

pub(super) fn write_subscribe(subscription: &Subscription, write: impl FnOnce(u32, &[&dyn Encode])) {
    let Subscription { source, key, filter, changes, values, local_only, purpose } = subscription;
    let fits = |Listen { kind, style, params, .. }: &&Listen| {
        (*kind, params.contains(&Key), params.contains(&Filter)) == (source.kind, key.is_some(), filter.is_some())
            && (*style == Invalidation) == (*purpose == Purpose::NearCache)
    };
    let Some(Listen { subscribe: code, params, .. }) = LISTENS.iter().find(fits) else { return write(UNSERVED, &[]) };
    let params = params.iter().map(|param| match param {
        Key => key as &dyn Encode,
        Filter => filter,
        Values => values,
        Changes => changes,
        LocalOnly => local_only,
    });
    write(*code, &Vec::from_iter([&source.name as &dyn Encode].into_iter().chain(params)));
}

pub(super) fn unsubscribe_code(kind: Kind) -> u32 {
    LISTENS.iter().find(|listen| listen.kind == kind).map_or(UNSERVED, |listen| listen.unsubscribe)
}

/// What the message ends a subscription to, if it ends one.
pub(super) fn read_unsubscribe(code: u32, reader: &mut Reader<'_>) -> Result<Option<Structure>> {
    LISTENS.iter().find(|listen| listen.unsubscribe == code).map(|listen| listen.source(reader)).transpose()
}

pub(super) fn read_subscribe(code: u32, reader: &mut Reader<'_>) -> Result<Option<Subscription>> {
    let Some(listen @ Listen { style, params, .. }) = LISTENS.iter().find(|listen| listen.subscribe == code) else {
        return Ok(None);
    };
    let mut subscription = Subscription::to(listen.source(reader)?);
    for param in *params {
        match param {
            Key => subscription.key = Some(reader.take()?),
            Filter => subscription.filter = Some(reader.take()?),
            Values => subscription.values = reader.take()?,
            Changes => subscription.changes = reader.take()?,
            LocalOnly => subscription.local_only = reader.take()?,
        }
    }
    if matches!(style, Invalidation | CacheInvalidation) || code == REPLICATED_NEAR_CACHE {
        subscription.purpose = Purpose::NearCache;
        subscription.changes = -1;
    }
    Ok(Some(subscription))
}

impl Listen {
    fn source(&self, reader: &mut Reader<'_>) -> Result<Structure, Error> {
        let name = match self.style {
            Directory => Structure::DIRECTORY,
            ReplicatedEntry => Structure::replicated(&reader.take::<Name>()?),
            _ => reader.take()?,
        };
        Ok(Structure { kind: self.kind, name })
    }
}
