//! `filbert restore`: checks a whole backup, and then loads it into a cluster of any size.
//!
//! Each partition is replaced, and each catalog is merged. Epochs are raised first, so that new fencing tokens are
//! above all that the old cluster gave out. A restore that fails can be run again.
//!
//! A file that a member has set aside has only some partitions, and is loaded only into an empty cluster.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, bail};
use filbert::Client;
use filbert_protocol::{BackupOp, CatalogOp, Name, PartitionId, Reply, Request};
use serde::Serialize;

use super::{
    UNEXPECTED_REPLY, call,
    catalog::CatalogRestore,
    clock::Clocks,
    file::{Frame, Label, Origin, Reader},
    retry_partition, settings,
};
use crate::{
    commands::catalog::print_revert,
    inventory,
    ui::{
        consent::Consent,
        failure::Code,
        output::{self, Output, counted},
    },
};

/// How many new primaries a partition may have had after the backup, besides those allowed for its age. One
/// `cluster recover` counts as a thousand.
const EPOCH_MARGIN: u32 = 2000;
/// A file of format 1 does not say how far its epochs had got.
const UNKNOWN_EPOCH: u32 = 2000;

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    /// A file from `filbert backup`
    file: PathBuf,
    /// Take only this catalog back to what the file has, by new writes, and leave all else alone
    #[arg(long, value_name = "NAME")]
    catalog: Option<String>,
    /// Only show what that would do
    #[arg(long, requires = "catalog")]
    dry_run: bool,
    #[command(flatten)]
    consent: Consent,
}

/// Where each page is in a file that has been checked from end to end.
#[derive(Default)]
struct Contents {
    origin: Option<Origin>,
    /// The file has only some partitions, and says nothing of the others.
    is_partial: bool,
    has_only_catalogs: bool,
    /// When the backup read its first page of a partition.
    first_read: Option<SystemTime>,
    partitions: BTreeMap<PartitionId, Vec<u64>>,
    definitions: Vec<u64>,
    catalogs: Vec<u64>,
}

struct Restore<'a> {
    client: &'a Client,
    reader: Reader,
    clocks: Clocks,
    report: Report,
}

#[derive(Default, Serialize)]
struct Report {
    restored: bool,
    /// How many of the file's catalog records the cluster has changed or deleted since.
    records_left_out: u64,
    /// That count for each catalog in which it is not zero.
    left_out_by_catalog: BTreeMap<Name, u64>,
    settings: settings::Report,
}

pub(crate) async fn run(
    Flags { file, catalog, dry_run, consent }: Flags,
    client: &Client,
    output: Output,
) -> Result<()> {
    let read = Reader::open(&file).and_then(|mut reader| Ok((Contents::of(&mut reader)?, reader)));
    let (contents, reader) = read.with_context(|| format!("cannot read {}", file.display()))?;
    if let Some(name) = catalog {
        let restore = CatalogRestore::new(client, reader, &name, &contents.catalogs, &contents.definitions)?;
        if !dry_run {
            consent.ask(format_args!("undo every change to catalog `{name}` since the backup"))?;
        }
        return print_revert(restore.run(dry_run).await?, dry_run, output);
    }
    let present = inventory::structures(client).await?;
    if contents.is_partial
        && let Some(example) = present.first()
    {
        return Err(Code::Refused.because(format!(
            "{} has only the partitions that a member set aside, and this cluster has data, such as {example}; \
             restore it into an empty cluster, and copy what you need from there",
            file.display()
        )));
    }
    let plan = match &contents.origin {
        Some(origin) => settings::Plan::new(&origin.settings, client).await?,
        None => settings::Plan::default(),
    };
    let has = counted(present.len() as u64, "structure");
    let change = plan.describe();
    consent.ask(match present.first() {
        _ if contents.has_only_catalogs => "merge the file's catalogs".into(),
        Some(example) => format!(
            "{change}merge the file's catalogs, and replace all else in a cluster that has {has}, such as {example}"
        ),
        None => format!("{change}load {} into a cluster that is empty now", file.display()),
    })?;
    let mut restore = Restore { client, reader, clocks: Clocks::read(client).await?, report: Report::default() };
    let how = if contents.is_partial { "into an empty cluster" } else { "with --force" };
    restore
        .run(&contents, &plan)
        .await
        .with_context(|| format!("the restore is unfinished, and can be run again {how}"))?;
    let report = Report { restored: true, ..restore.report };
    for (key, why) in &report.settings.left_out {
        output::warn(format_args!("the setting `{key}` is left as it was: {why}"));
    }
    output.result(&report, format_args!("restored {}{}", file.display(), report.details()))
}

impl Contents {
    fn of(reader: &mut Reader) -> Result<Self> {
        let mut contents = Self::default();
        loop {
            let offset = reader.offset;
            match reader.next()?.label {
                Label::Origin(origin) => contents.origin = Some(origin),
                Label::Partial => contents.is_partial = true,
                Label::CatalogsOnly => contents.has_only_catalogs = true,
                Label::Partition { number, read } => {
                    contents.first_read.get_or_insert(read);
                    contents.partitions.entry(number).or_default().push(offset);
                }
                Label::Definition => contents.definitions.push(offset),
                Label::Catalog { .. } => contents.catalogs.push(offset),
                Label::End => return Ok(contents),
            }
        }
    }

    /// An epoch that the old cluster has not reached by now, so that fencing tokens pass all of its own.
    fn next_epoch(&self, now: SystemTime) -> u32 {
        let epoch = self.origin.as_ref().map_or(UNKNOWN_EPOCH, |origin| origin.epoch);
        let taken = self.origin.as_ref().map(|origin| origin.taken).or(self.first_read);
        let age = taken.and_then(|taken| now.duration_since(taken).ok()).unwrap_or_default();
        epoch.saturating_add(EPOCH_MARGIN).saturating_add(epochs_for(age))
    }
}

/// The margin for a backup's age. It grows, so that a second restore of one file also passes the tokens of the first.
/// It grows slowly, since there are only eight million epochs.
fn epochs_for(age: Duration) -> u32 {
    let seconds = age.as_secs();
    let year = 365 * 86_400;
    (seconds.min(600) + seconds.min(year) / 60) as u32
}

impl Restore<'_> {
    async fn run(&mut self, contents: &Contents, plan: &settings::Plan) -> Result<()> {
        if contents.has_only_catalogs {
            return self.send(&[&contents.definitions[..], &contents.catalogs].concat()).await;
        }
        let client = self.client;
        let steps = PartitionId::COUNT + contents.catalogs.len();
        let progress = output::progress_bar(Some(steps as u64), "steps");
        // Epochs are raised first, so that no lock that the restore frees is taken with a low token.
        let epoch = contents.next_epoch(self.clocks.late());
        call(client, Request::Backup(BackupOp::RaiseEpochs { epoch })).await?;
        self.report.settings.left_out.clone_from(&plan.left_out);
        self.report.settings.apply(&plan.before_the_data, client).await?;
        self.send(&contents.definitions).await?;
        for partition in PartitionId::all() {
            retry_partition(async || match contents.partitions.get(&partition) {
                Some(pages) => self.send(pages).await,
                None if contents.is_partial => Ok(()),
                None => {
                    let wipe = BackupOp::Write { partition, is_first: true, age: Duration::ZERO, page: None };
                    call(client, Request::Backup(wipe)).await.map(drop)
                }
            })
            .await?;
            progress.inc(1);
        }
        for page in contents.catalogs.chunks(1) {
            self.send(page).await?;
            progress.inc(1);
        }
        self.report.settings.apply(&plan.after_the_data, client).await
    }

    async fn send(&mut self, offsets: &[u64]) -> Result<()> {
        for (index, &offset) in offsets.iter().enumerate() {
            let Frame { label, page } = self.reader.frame_at(offset)?;
            match label {
                Label::Partition { number, read } => {
                    let age = self.clocks.early().duration_since(read).unwrap_or_default();
                    let write = BackupOp::Write { partition: number, is_first: index == 0, age, page: Some(page) };
                    call(self.client, Request::Backup(write)).await?;
                }
                Label::Catalog { name } => {
                    let load = Request::Catalog(name.clone(), CatalogOp::Load { page });
                    let Reply::Imported(loaded) = call(self.client, load).await? else { bail!(UNEXPECTED_REPLY) };
                    if loaded.outdated > 0 {
                        self.report.records_left_out += loaded.outdated;
                        *self.report.left_out_by_catalog.entry(name).or_default() += loaded.outdated;
                    }
                }
                Label::Definition => _ = call(self.client, Request::Backup(BackupOp::Define { page })).await?,
                Label::Origin(_) | Label::Partial | Label::CatalogsOnly | Label::End => {
                    bail!("the file has changed meanwhile")
                }
            }
        }
        Ok(())
    }
}

impl Report {
    /// A line for each setting that changed, and for each catalog with records that were left out.
    fn details(&self) -> String {
        let settings = self.settings.changed.iter().map(|(key, value)| match value {
            Some(value) => format!("set `{key}` to {value}"),
            None => format!("unset `{key}`, which the backup did not have"),
        });
        let catalogs = self.left_out_by_catalog.iter().map(|(name, &count)| {
            format!("left out {} of catalog `{name}`, changed or deleted since the backup", counted(count, "record"))
        });
        settings.chain(catalogs).map(|line| format!("\n{}", output::escape_controls(&line))).collect()
    }
}

#[test]
fn a_later_restore_of_one_file_begins_at_a_higher_epoch() {
    let taken = SystemTime::UNIX_EPOCH + Duration::from_secs(1 << 30);
    let origin = Origin { history: Default::default(), taken, epoch: 40, settings: BTreeMap::new() };
    let contents = Contents { origin: Some(origin), ..Contents::default() };
    let epochs = [0, 1, 600, 660, 86_400, 1 << 40].map(|age| contents.next_epoch(taken + Duration::from_secs(age)));
    assert!(epochs.is_sorted_by(|a, b| a < b) && epochs[5] < 1 << 20, "{epochs:?}");
    assert_eq!(contents.next_epoch(SystemTime::UNIX_EPOCH), 40 + EPOCH_MARGIN);
}
