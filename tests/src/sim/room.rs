//! Runs a cluster out of memory or disk, and empties it again.

use std::{io, time::Duration};

use anyhow::{Context, Result, ensure};
use filbert::{Client, ErrorKind};
use futures_util::future::join_all;

use super::World;

const BALLAST: &str = "ballast";
const VALUE_BYTES: usize = 4000;
const AT_ONCE: u32 = 40;

impl World {
    /// Gives every member so much more memory than twice what the fullest one stores.
    pub fn limit_memory(&mut self, extra: u64) -> Result<()> {
        let stored = self.members().filter_map(|member| Some(self.status(member)?.memory.stored)).max();
        let member = self.any_running()?;
        self.configure(member, &[("memory.max", &format!("{}B", stored.unwrap_or(0) * 2 + extra))])
    }

    /// Gives every journal so much more disk than four times the longest one.
    pub fn limit_disks(&mut self, extra: u64) {
        let capacity = self.members().map(|member| self.journal_bytes(member)).max().unwrap_or(0) * 4 + extra;
        self.tell(format_args!("each disk has room for {capacity} bytes of journal"));
        self.hosts.iter().for_each(|host| host.disk.set_capacity(Some(capacity)));
    }

    /// The writes under way may overrun a reserve as small as the stories have. That member then gives up its copies, and
    /// one that leaves rightly waits for somebody to have room for its own.
    pub(super) fn enlarge_overrun_disks(&mut self) {
        let running = self.running();
        let is_overrun = |member| {
            let trouble = self.status(member).and_then(|status| status.journal?.trouble);
            trouble.is_some_and(|why| why == io::Error::from(io::ErrorKind::StorageFull).to_string())
        };
        if running.into_iter().any(is_overrun) {
            self.hosts.iter().for_each(|host| host.disk.set_capacity(None));
        }
    }

    /// Ends both kinds of limit.
    pub fn lift_limits(&mut self) -> Result<()> {
        self.hosts.iter().for_each(|host| host.disk.set_capacity(None));
        let member = self.any_running()?;
        self.configure(member, &[("memory.max", "none")])
    }

    /// Writes to a map of its own until the cluster refuses, which must be for want of room. Returns how much was taken.
    pub fn fill_up(&mut self) -> Result<usize> {
        self.tell("fill the cluster");
        let member = self.any_running()?;
        let (taken, refusal) = self.routed_errand(member, async |client| {
            for first in (0..).step_by(AT_ONCE as usize) {
                if let Err(refusal) = add_ballast(&client, first).await {
                    return (first as usize * VALUE_BYTES, refusal);
                }
            }
            unreachable!("the errand runs out of time first")
        })?;
        ensure!(refusal.kind() == ErrorKind::Full || refusal.to_string().contains("disk"), "it was told: {refusal}");
        Ok(taken)
    }

    /// Clears that map. With the limits still in force, the cluster must then become safe and take writes again.
    pub fn make_room(&mut self) -> Result<()> {
        self.tell("clear what filled the cluster");
        let serves = |world: &mut Self| {
            let running = world.running();
            let has_all =
                |it: filbert::Status| it.connected && it.members.len() == running.len() && it.partitions.lost == 0;
            running.iter().all(|&member| world.status(member).is_some_and(has_all))
        };
        self.until("every partition is served", Duration::from_secs(40), serves)?;
        let member = self.any_running()?;
        let clear = async |client: Client| client.map::<u32, Vec<u8>>(BALLAST).clear().await;
        let mut cleared = self.routed_errand(member, clear)?;
        // With no room for the copies that `min-copies` asks for, removals are refused too. The manual says to lower it.
        if let (Err(_), Some(least @ 2..)) = (&cleared, self.blueprint.setting("min-copies"))
            && self.status(member).is_some_and(|status| status.partitions.under_replicated > 0)
        {
            self.configure(member, &[("min-copies", "1")])?;
            cleared = self.routed_errand(member, clear)?;
            self.configure(member, &[("min-copies", &least.to_string())])?;
        }
        cleared.context("a full cluster cannot be emptied")?;
        self.until_safe()?;
        self.run_for(Duration::from_secs(1))?;
        self.routed_errand(member, async |client| add_ballast(&client, 0).await)?.context("it has not recovered")
    }
}

async fn add_ballast(client: &Client, first: u32) -> filbert::Result<()> {
    let (map, value) = (client.map::<u32, Vec<u8>>(BALLAST), vec![7; VALUE_BYTES]);
    join_all((first..first + AT_ONCE).map(async |key| map.set(&key, &value).await)).await.into_iter().collect()
}
