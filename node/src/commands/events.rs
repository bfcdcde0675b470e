//! Prints a stream of events or items, one on each line, for `watch`, `subscribe`, `follow` and `list`.
//!
//! A gap in the events, or an item that cannot be decoded, gets a warning, and the stream goes on.

use std::{fmt, pin::pin};

use anyhow::Result;
use filbert::{CatalogEvent, ErrorKind, ItemEvent, MapEvent};
use futures_util::{Stream, StreamExt};
use serde::Serialize;

use crate::{
    datum::Datum,
    ui::output::{Output, notice, warn},
};

#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub(crate) struct StreamFlags {
    /// End after this many
    #[arg(long, value_name = "N")]
    count: Option<usize>,
}

/// An event of any structure.
#[derive(Default, Serialize)]
pub(crate) struct Event {
    event: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<Datum>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Datum>,
    #[serde(skip_serializing_if = "Option::is_none")]
    old: Option<Datum>,
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<u32>,
}

impl StreamFlags {
    pub(crate) async fn watch<E: Into<Event>>(
        self,
        name: &str,
        events: filbert::Events<E>,
        output: Output,
    ) -> Result<()> {
        self.follow(name, events.map(|event| event.map(Into::<Event>::into)), output).await
    }

    /// Prints a subscription. A first line on standard error tells a script that no later event will be missed.
    pub(super) async fn follow<T: Serialize + fmt::Display>(
        self,
        name: &str,
        items: impl Stream<Item = filbert::Result<T>>,
        output: Output,
    ) -> Result<()> {
        notice("following", name);
        self.print(items, output).await
    }

    pub(super) async fn print<T: Serialize + fmt::Display>(
        self,
        items: impl Stream<Item = filbert::Result<T>>,
        output: Output,
    ) -> Result<()> {
        let mut items = pin!(items);
        let mut left = self.count.unwrap_or(usize::MAX);
        while left > 0
            && let Some(item) = items.next().await
        {
            match item {
                Ok(item) if output.item(&item, &item)? => left -= 1,
                Ok(_) => break,
                Err(error) if matches!(error.kind(), ErrorKind::Gap | ErrorKind::Encoding) => warn(error),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

impl From<MapEvent<Datum, Datum>> for Event {
    fn from(event: MapEvent<Datum, Datum>) -> Self {
        let of = |event, key, value, old| Self { event, key: Some(key), value, old, count: None };
        match event {
            MapEvent::Added { key, value } => of("added", key, Some(value), None),
            MapEvent::Updated { key, old, value } => of("updated", key, Some(value), Some(old)),
            MapEvent::Removed { key, old } => of("removed", key, None, Some(old)),
            MapEvent::Expired { key, old } => of("expired", key, None, Some(old)),
            MapEvent::Evicted { key, old } => of("evicted", key, None, Some(old)),
            MapEvent::Cleared { count } => Self { event: "cleared", count: Some(count), ..Self::default() },
            _ => Self::other(),
        }
    }
}

impl From<ItemEvent<Datum>> for Event {
    fn from(event: ItemEvent<Datum>) -> Self {
        match event {
            ItemEvent::Added(item) => Self { event: "added", value: Some(item), ..Self::default() },
            ItemEvent::Removed(item) => Self { event: "removed", value: Some(item), ..Self::default() },
            _ => Self::other(),
        }
    }
}

impl From<CatalogEvent<Datum>> for Event {
    fn from(event: CatalogEvent<Datum>) -> Self {
        let of = |event, id, value| Self { event, key: Some(Datum::Text(id)), value, ..Self::default() };
        match event {
            CatalogEvent::Put { id, record } => of("put", id, Some(record)),
            CatalogEvent::Removed { id } => of("removed", id, None),
            _ => Self::other(),
        }
    }
}

impl Event {
    fn other() -> Self {
        Self { event: "other", ..Self::default() }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.event)?;
        self.key.iter().chain(&self.value).try_for_each(|datum| write!(f, " {datum}"))?;
        self.old.iter().try_for_each(|old| write!(f, " (was {old})"))?;
        self.count.iter().try_for_each(|count| write!(f, " {count}"))
    }
}
