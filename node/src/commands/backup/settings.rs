//! The live settings in a backup, and how a restore brings them back.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use filbert::{Client, ErrorKind, Source};
use filbert_protocol::{BackupOp, Data, Plain, Reply, Request};
use serde::Serialize;

use super::{UNEXPECTED_REPLY, call};
use crate::ui::output::counted;

/// A restore unsets these if the backup lacks them, since they would evict what it brings back.
const LIMITS: [&str; 3] = ["eviction", "max-bytes", "max-entries"];
/// These are set last, since in a smaller cluster they could refuse the restore's own writes.
const AFTER_THE_DATA: [&str; 2] = ["memory.max", "min-copies"];
/// From the weakest to the strongest.
const PERSISTENCE: [&str; 3] = ["none", "async", "sync"];

type Layer = BTreeMap<String, String>;

/// New values by key. `None` unsets one.
pub(super) type Changes = BTreeMap<String, Option<String>>;

#[derive(Default)]
pub(super) struct Plan {
    pub(super) before_the_data: Changes,
    pub(super) after_the_data: Changes,
    /// The settings that are not restored, each with the reason.
    pub(super) left_out: BTreeMap<String, String>,
    /// Whether some name will persist less than it does by default.
    weakens_persistence: bool,
}

#[derive(Default, Serialize)]
pub(super) struct Report {
    pub(super) changed: Changes,
    /// The settings that are not restored, each with the reason.
    pub(super) left_out: BTreeMap<String, String>,
}

pub(super) async fn live(client: &Client) -> Result<Layer> {
    let Reply::Records(settings) = call(client, Request::Backup(BackupOp::Settings)).await? else {
        bail!(UNEXPECTED_REPLY)
    };
    let text = |(key, value): &(String, Data)| match value.plain() {
        Some(Plain::Text(value)) => Ok((key.clone(), value.into())),
        _ => bail!(UNEXPECTED_REPLY),
    };
    settings.iter().map(text).collect()
}

impl Plan {
    pub(super) async fn new(backup: &Layer, client: &Client) -> Result<Self> {
        let cluster = live(client).await?;
        let new_limits =
            cluster.keys().filter(|key| !backup.contains_key(*key) && LIMITS.iter().any(|it| is_setting(key, it)));
        let differing = backup.iter().filter(|(key, value)| cluster.get(*key) != Some(value));
        let changes = differing.map(|(key, value)| (key.clone(), Some(value.clone())));
        let changes = changes.chain(new_limits.map(|key| (key.clone(), None)));
        let (after_the_data, before_the_data) = changes.partition(|(key, _)| AFTER_THE_DATA.contains(&key.as_str()));
        let mut plan = Self { before_the_data, after_the_data, ..Self::default() };
        for (key, value) in backup.iter().filter(|(key, _)| is_setting(key, "persistence")) {
            plan.guard_persistence(key, value, client).await?;
        }
        Ok(plan)
    }

    /// Leaves out a change that would weaken the persistence which somebody chose for this cluster.
    async fn guard_persistence(&mut self, key: &str, value: &str, client: &Client) -> Result<()> {
        let strength = |mode: &str| PERSISTENCE.iter().position(|it| *it == mode);
        let now = client.settings().get(key).await?;
        if strength(value) >= strength(&now.value) {
            return Ok(());
        }
        if now.source == Source::Default {
            self.weakens_persistence = true;
        } else if self.before_the_data.remove(key).is_some() {
            self.left_out.insert(key.into(), format!("the backup's `{value}` is weaker than `{}`", now.value));
        }
        Ok(())
    }

    /// The first words of the question that asks for consent.
    pub(super) fn describe(&self) -> String {
        let weaken = if self.weakens_persistence { "weaken `persistence`, " } else { "" };
        match self.before_the_data.len() + self.after_the_data.len() {
            0 => String::new(),
            count => format!("change {}, {weaken}", counted(count as u64, "live setting")),
        }
    }
}

impl Report {
    /// Makes the changes that the cluster accepts, and notes the others. A refused setting must not stop the data's
    /// restore.
    pub(super) async fn apply(&mut self, changes: &Changes, client: &Client) -> Result<()> {
        if changes.is_empty() || self.try_together(changes.clone(), client).await?.is_none() {
            return Ok(());
        }
        for (key, value) in changes {
            if let Some(why) = self.try_together([(key.clone(), value.clone())].into(), client).await? {
                self.left_out.insert(key.clone(), why);
            }
        }
        Ok(())
    }

    /// Makes the changes, or returns why the cluster refuses them.
    async fn try_together(&mut self, changes: Changes, client: &Client) -> Result<Option<String>> {
        match client.settings().change(changes.iter().map(|(key, value)| (key.as_str(), value.as_deref()))).await {
            Ok(()) => self.changed.extend(changes),
            Err(error) if error.kind() == ErrorKind::Invalid => return Ok(Some(error.to_string())),
            Err(error) => return Err(error.into()),
        }
        Ok(None)
    }
}

/// Whether the key is this setting, bare or for a pattern.
fn is_setting(key: &str, setting: &str) -> bool {
    key.strip_suffix(setting)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with("structure.") && rest.ends_with('.'))
}
