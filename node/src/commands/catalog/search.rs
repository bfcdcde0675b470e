//! `filbert catalog ids`, `query` and `index`.

use std::ops::Bound::{Excluded, Included, Unbounded};

use anyhow::Result;
use filbert::{Catalog, Listing, query::Predicate};
use filbert_protocol::Data;
use futures_util::TryStreamExt;
use serde_json::json;

use crate::{ui::output::Output, views::RevisionView};

const PAGE: u32 = 1000;

#[derive(Debug, clap::Args)]
pub(crate) struct Range {
    /// Only the ids that begin with this
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true, allow_hyphen_values = true)]
    prefix: String,
    /// Only the ids from this one on
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    from: Option<String>,
    /// Only the ids before this one
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    before: Option<String>,
}

impl Range {
    fn of(&self, catalog: &Catalog<Data>) -> Listing<Data> {
        let bounds =
            (self.from.as_deref().map_or(Unbounded, Included), self.before.as_deref().map_or(Unbounded, Excluded));
        catalog.range(bounds).prefix(&self.prefix)
    }
}

pub(super) async fn ids(catalog: &Catalog<Data>, range: &Range, output: Output) -> Result<()> {
    let mut ids = range.of(catalog).ids();
    while let Some(id) = ids.try_next().await?
        && output.item(&id, &id)?
    {}
    Ok(())
}

pub(super) async fn query(
    catalog: &Catalog<Data>,
    predicate: String,
    range: &Range,
    only_counts: bool,
    output: Output,
) -> Result<()> {
    let listing = range.of(catalog).filter(&Predicate::sql(predicate));
    if only_counts {
        return output.plain(listing.ids().try_fold(0_u64, async |count, _| Ok(count + 1)).await?);
    }
    let mut found = listing.revisions(PAGE).map_ok(RevisionView::from);
    while let Some(found) = found.try_next().await?
        && output.item(&found, format_args!("{} = {}", found.id, found.content.text()))?
    {}
    Ok(())
}

pub(super) async fn index(catalog: &Catalog<Data>, attribute: &str, is_sorted: bool, output: Output) -> Result<()> {
    match is_sorted {
        true => catalog.add_sorted_index(attribute).await?,
        false => catalog.add_hash_index(attribute).await?,
    }
    output.confirm(&json!({ "indexed": attribute }))
}
