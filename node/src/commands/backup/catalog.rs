//! `filbert restore --catalog`: makes one catalog equal to its copy in a backup.
//!
//! The differences become ordinary writes, as in a revert. So they need no quorum, reach every keeper, and can be undone. One
//! partition of the catalog is in memory at a time.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use filbert::{Client, Reverted, records_in_page};
use filbert_core::cluster::definitions::Definition;
use filbert_protocol::{Data, Name, PartitionId, QueryOp, Request, SchemaOp, Structure, codec};

use super::{
    call, dump,
    file::{Frame, Label, Reader},
};
use crate::ui::{failure::Code, output::progress_bar};

pub(super) struct CatalogRestore<'a> {
    client: &'a Client,
    reader: Reader,
    name: Name,
    /// Where the catalog's pages are in the file.
    pages: BTreeMap<PartitionId, Vec<u64>>,
    definitions: &'a [u64],
}

impl<'a> CatalogRestore<'a> {
    /// `catalogs` and `definitions` are the offsets of all the file's pages of those kinds.
    pub(super) fn new(
        client: &'a Client,
        mut reader: Reader,
        name: &str,
        catalogs: &[u64],
        definitions: &'a [u64],
    ) -> Result<Self> {
        let mut names = BTreeSet::new();
        let mut pages = BTreeMap::<_, Vec<_>>::new();
        for &offset in catalogs {
            let Frame { label: Label::Catalog { name: of }, page } = reader.frame_at(offset)? else { continue };
            if *of == *name
                && let Some((id, _)) = records_in_page(&page)?.first()
            {
                pages.entry(PartitionId::of_text(id)).or_default().push(offset);
            }
            names.insert(of.to_string());
        }
        if !names.contains(name) {
            let names = Vec::from_iter(names).join(", ");
            return Err(Code::NotFound.because(format!("the backup has no catalog `{name}` among [{names}]")));
        }
        Ok(Self { client, reader, name: name.into(), pages, definitions })
    }

    pub(super) async fn run(mut self, is_dry_run: bool) -> Result<Reverted> {
        let mut total = Reverted::default();
        let steps = async {
            if !is_dry_run {
                self.define().await?;
            }
            for partition in progress_bar(Some(PartitionId::COUNT as u64), "partitions").wrap_iter(PartitionId::all()) {
                total.add(self.restore_partition(partition, is_dry_run).await?);
            }
            anyhow::Ok(())
        };
        steps.await.context("the restore is unfinished, and can be run again")?;
        Ok(total)
    }

    /// Stores the schemas, which any record may need, and this catalog's indexes.
    async fn define(&mut self) -> Result<()> {
        for &offset in self.definitions {
            let request = match codec::unseal(&self.reader.frame_at(offset)?.page)? {
                Definition::Schema(schema) => Request::Schema(SchemaOp::Store { schema }),
                Definition::Index(map, index) if map == Structure::map_of_catalog(&self.name) => {
                    Request::Query(map, QueryOp::AddIndex { index })
                }
                Definition::Index(..) | Definition::Cache(..) | Definition::Mapping(..) => continue,
            };
            call(self.client, request).await?;
        }
        Ok(())
    }

    async fn restore_partition(&mut self, partition: PartitionId, is_dry_run: bool) -> Result<Reverted> {
        let mut differing = BTreeMap::new();
        for &offset in self.pages.get(&partition).into_iter().flatten() {
            differing.extend(records_in_page(&self.reader.frame_at(offset)?.page)?);
        }
        let mut added = Vec::new();
        let compare = |page| {
            for (id, record) in records_in_page(&page)? {
                match differing.get(&id) {
                    Some(saved) if *saved == record => _ = differing.remove(&id),
                    Some(_) => {}
                    None => added.push(id),
                }
            }
            Ok(())
        };
        dump(self.client, &self.name, partition, compare).await?;

        let mut step = Reverted::default();
        differing.iter().for_each(|(id, record)| step.count(id, Some(record)));
        added.iter().for_each(|id| step.count(id, None));
        if !is_dry_run && step.restored + step.deleted > 0 {
            let catalog = self.client.catalog::<Data>(&self.name);
            step.receipt = Some(catalog.put_all(differing).await?.min(catalog.remove_all(added).await?));
        }
        Ok(step)
    }
}
