//! The losers of concurrent writes to a catalog, as an application sees them and resolves them.

use std::time::{Duration, SystemTime};

use filbert_protocol::{CatalogOp, Data, Imported, Receipt, Result, Settlement, StoredConflict};
use futures_util::TryStreamExt;

use super::{Catalog, Revision};
use crate::{
    Iter, Value,
    encoding::encode,
    handles::{PAGE, decode_optional, in_batches},
};

/// Stamps that no clock was read for count up from zero, and never get this far.
const EARLIEST: Duration = Duration::from_secs(1);

/// A write to a [`Catalog`](crate::Catalog) that lost to one which had not seen it. Every keeper
/// keeps it until it is [resolved](crate::Catalog::resolve).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Conflict<T> {
    /// The id that it lost.
    pub id: String,
    /// Tells it from that id's other conflicts, and is the same on every keeper.
    pub key: String,
    /// What it wrote. `None` was a delete.
    pub record: Option<T>,
    /// Its own version, if it had one.
    pub version: Option<i64>,
    /// When it was written, unless it was adopted or came with its own version.
    pub written: Option<SystemTime>,
    /// The name of the member at which it was written, if that had one. A record with its own version has none.
    pub site: Option<String>,
}

/// Which side of a [`Conflict`] the id is left with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Keep {
    /// What it has now.
    Current,
    /// The conflict's record, as a new write.
    Loser,
}

/// An id that has conflicts, with all its sides.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dispute<T> {
    /// What the id has now.
    pub current: Revision<T>,
    /// There is one at least.
    pub losers: Vec<Conflict<T>>,
}

/// What is done with a [`Dispute`]. All but `Leave` dismiss its conflicts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resolution<T> {
    /// Nothing, for now.
    Leave,
    /// The id keeps what it has.
    Current,
    /// The id gets the loser at this place in the dispute, just as that was stored.
    Loser(usize),
    /// The id gets this record, or with `None` is deleted.
    Write(Option<T>),
}

/// Picks one side of each [`Dispute`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rule {
    /// What the id has now.
    Current,
    /// The side that was written last. A dispute with a side that has no time is left.
    Newest,
    /// The last side that was written at the member of this name. A dispute with no such side is left.
    Site(String),
}

/// What became of many disputes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resolved {
    /// How many ids were resolved.
    pub resolved: u64,
    /// How many were left, by choice or because they changed meanwhile.
    pub left: u64,
    /// The weakest receipt, if any was resolved.
    pub receipt: Option<Receipt>,
}

impl Rule {
    /// What the rule makes of a dispute.
    pub fn apply<T>(&self, Dispute { current, losers }: &Dispute<T>) -> Resolution<T> {
        // Of two sides with one time, the last wins.
        let losers = losers.iter().enumerate().map(|(place, it)| (it.written, &it.site, Resolution::Loser(place)));
        let mut sides = Vec::from_iter(losers.chain([(current.written, &current.site, Resolution::Current)]));
        match self {
            Self::Current => return Resolution::Current,
            Self::Newest if sides.iter().any(|(written, ..)| written.is_none()) => return Resolution::Leave,
            Self::Newest => {}
            Self::Site(name) => sides.retain(|(_, site, _)| site.as_ref() == Some(name)),
        }
        sides.into_iter().max_by_key(|&(written, ..)| written).map_or(Resolution::Leave, |(.., resolution)| resolution)
    }
}

impl<T: Value> Catalog<T> {
    /// Every conflict that nobody has resolved, in the order of the ids.
    pub fn conflicts(&self) -> Iter<Conflict<T>> {
        self.conflicts_within(None)
    }

    /// The conflicts of one id.
    pub fn conflicts_of(&self, id: &str) -> Iter<Conflict<T>> {
        self.conflicts_within(Some(id.into()))
    }

    /// Takes one conflict off the list, on every keeper.
    ///
    /// # Errors
    /// [`Invalid`](crate::ErrorKind::Invalid) if it is resolved already.
    pub async fn resolve(&self, conflict: &Conflict<T>, keep: Keep) -> Result<Receipt> {
        let id = conflict.id.clone();
        let key = conflict.key.clone();
        self.call(CatalogOp::Resolve { id, key, restore: keep == Keep::Loser }).await
    }

    /// The ids that begin with `prefix` and have conflicts, in order, each with all its sides.
    pub fn disputes(&self, prefix: &str) -> Iter<Dispute<T>> {
        self.disputes_after(prefix, "")
    }

    /// The [`disputes`](Self::disputes) under a prefix whose ids come after this one.
    pub fn disputes_after(&self, prefix: &str, id: &str) -> Iter<Dispute<T>> {
        let catalog = self.untyped();
        let prefix = prefix.to_owned();
        let start = (prefix.clone(), String::new()).max((id.into(), char::MAX.into()));
        let page = move |after| {
            let catalog = catalog.clone();
            let prefix = prefix.clone();
            async move { catalog.page_of_disputes(&prefix, after).await }
        };
        Iter::paged(start, page, |dispute| dispute.decoded())
    }

    /// Resolves the [`disputes`](Self::disputes) under a prefix by a rule.
    pub async fn resolve_all(&self, prefix: &str, rule: &Rule) -> Result<Resolved> {
        self.untyped().resolve_with(prefix, |dispute| rule.apply(dispute)).await
    }

    /// Resolves the [`disputes`](Self::disputes) under a prefix as `decide` says. An id that is written meanwhile is left.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let client = filbert::Grid::start(filbert::Config::new().listen("127.0.0.1:0")).await?;
    /// use std::collections::BTreeSet;
    ///
    /// use filbert_client::{Dispute, Resolution};
    ///
    /// let unite = |dispute: &Dispute<BTreeSet<String>>| {
    ///     let sides = dispute.losers.iter().map(|loser| &loser.record).chain([&dispute.current.record]);
    ///     Resolution::Write(Some(sides.flatten().flatten().cloned().collect()))
    /// };
    /// client.catalog("keywords").resolve_with("", unite).await?;
    /// # Ok(()) }
    /// ```
    pub async fn resolve_with(
        &self,
        prefix: &str,
        mut decide: impl FnMut(&Dispute<T>) -> Resolution<T>,
    ) -> Result<Resolved> {
        let catalog = self.untyped();
        let mut total = Resolved::default();
        let mut after = Some((prefix.to_owned(), String::new()));
        while let Some(place) = after {
            let disputes;
            (after, disputes) = catalog.page_of_disputes(prefix, place).await?;
            let mut settlements = Vec::new();
            for dispute in &disputes {
                settlements.extend(dispute.settlement(decide(&dispute.decoded()?))?);
            }
            let done = catalog.settle_all(settlements).await?;
            total.resolved += done.resolved;
            total.left += disputes.len() as u64 - done.resolved;
            total.receipt = total.receipt.into_iter().chain(done.receipt).min();
        }
        Ok(total)
    }

    /// All the sides of one id. `None` if it has no conflicts.
    pub async fn dispute(&self, id: &str) -> Result<Option<Dispute<T>>> {
        let catalog = self.untyped();
        let losers: Vec<_> = catalog.conflicts_of(id).try_collect().await?;
        catalog.with_current(losers).await?.pop().map(|dispute| dispute.decoded()).transpose()
    }

    /// Resolves one dispute, in one commit. `None` if it was left, by choice or because the id has changed since it was read.
    pub async fn settle(&self, dispute: &Dispute<T>, resolution: Resolution<T>) -> Result<Option<Receipt>> {
        let catalog = self.untyped();
        // A loser is written just as it was stored, so it is read again.
        let Some(mut stored) = catalog.dispute(&dispute.current.id).await? else { return Ok(None) };
        stored.losers.retain(|loser| dispute.losers.iter().any(|seen| seen.key == loser.key));
        if stored.current.revision != dispute.current.revision || stored.losers.len() != dispute.losers.len() {
            return Ok(None);
        }
        Ok(catalog.settle_all(Vec::from_iter(stored.settlement(resolution)?)).await?.receipt)
    }

    fn conflicts_within(&self, of: Option<String>) -> Iter<Conflict<T>> {
        let catalog = self.clone();
        let page = move |(after_id, after_key)| {
            let catalog = catalog.clone();
            let of = of.clone();
            async move {
                let page: Vec<StoredConflict> =
                    catalog.call(CatalogOp::Conflicts { of, after_id, after_key, limit: PAGE }).await?;
                Ok((page.last().map(|last| (Some(last.id.clone()), Some(last.key.clone()))), page))
            }
        };
        Iter::paged((None, None), page, Conflict::read)
    }
}

/// An id and the key of one of its conflicts.
type Place = (String, String);

impl Catalog<Data> {
    /// A page of disputes, and where the next begins.
    async fn page_of_disputes(&self, prefix: &str, (id, key): Place) -> Result<(Option<Place>, Vec<Dispute<Data>>)> {
        let page = CatalogOp::Conflicts { of: None, after_id: Some(id), after_key: Some(key), limit: PAGE };
        let page = self.call::<Vec<StoredConflict>>(page).await?.into_iter();
        let mut losers =
            page.take_while(|it| it.id.starts_with(prefix)).map(Conflict::read).collect::<Result<Vec<_>>>()?;
        let Some(last) = losers.last().map(|last| last.id.clone()) else { return Ok((None, Vec::new())) };
        // The page may have ended among the conflicts of its last id.
        losers.retain(|loser| loser.id != last);
        losers.extend(self.conflicts_of(&last).try_collect::<Vec<_>>().await?);
        Ok((Some((last, char::MAX.into())), self.with_current(losers).await?))
    }

    async fn with_current(&self, losers: Vec<Conflict<Data>>) -> Result<Vec<Dispute<Data>>> {
        let groups = Vec::from_iter(losers.chunk_by(|one, other| one.id == other.id));
        let current = self.read_many(groups.iter().map(|losers| &*losers[0].id)).await?;
        Ok(current
            .into_iter()
            .zip(groups)
            .map(|(current, losers)| Dispute { current, losers: losers.into() })
            .collect())
    }

    async fn settle_all(&self, settlements: Vec<Settlement>) -> Result<Resolved> {
        let count = settlements.len() as u64;
        let size = |it: &Settlement| it.id.len() + it.record.as_ref().map_or(0, Data::size);
        let parts = in_batches(settlements, size, |settlements| self.call(CatalogOp::Settle { settlements })).await?;
        let Imported { receipt, outdated, .. } = Imported::total(&parts);
        let resolved = count.saturating_sub(outdated);
        Ok(Resolved { resolved, left: outdated, receipt: (resolved > 0).then_some(receipt) })
    }
}

impl Dispute<Data> {
    fn decoded<T: Value>(&self) -> Result<Dispute<T>> {
        let loser = |Conflict { id, key, record, version, written, site }| {
            Ok(Conflict { id, key, record: decode_optional(record)?, version, written, site })
        };
        let losers = self.losers.iter().cloned().map(loser).collect::<Result<_>>()?;
        Ok(Dispute { current: self.current.clone().decoded()?, losers })
    }

    fn settlement<T: Value>(&self, resolution: Resolution<T>) -> Result<Option<Settlement>> {
        let no_such = || filbert_protocol::Error::invalid("the dispute has no loser at that place");
        let written = match resolution {
            Resolution::Leave => return Ok(None),
            Resolution::Current => None,
            Resolution::Loser(place) => Some(self.losers.get(place).ok_or_else(no_such)?.record.clone()),
            Resolution::Write(record) => Some(record.map(|record| encode::<T>(&record)).transpose()?),
        };
        Ok(Some(Settlement {
            id: self.current.id.clone(),
            revision: self.current.revision.clone(),
            keys: self.losers.iter().map(|loser| loser.key.clone()).collect(),
            writes: written.is_some(),
            record: written.flatten(),
        }))
    }
}

impl<T: Value> Conflict<T> {
    fn read(StoredConflict { id, key, version, time, record, site }: StoredConflict) -> Result<Self> {
        let written = Some(Duration::from_micros(time)).filter(|&time| time >= EARLIEST);
        let written = written.and_then(|time| SystemTime::UNIX_EPOCH.checked_add(time));
        Ok(Self { id, key, record: decode_optional(record)?, version, written, site })
    }
}
