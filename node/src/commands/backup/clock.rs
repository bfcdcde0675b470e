//! The time by which restored entries age. It is agreed among this machine and the members, so that one wrong
//! clock expires nothing early.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail};
use filbert::Client;
use filbert_protocol::{BackupOp, Plain, Reply, Request};

use super::{UNEXPECTED_REPLY, call};

pub(super) struct Clocks {
    /// The clocks of this machine and of each member, sorted.
    readings: Vec<SystemTime>,
    read: Instant,
}

impl Clocks {
    pub(super) async fn read(client: &Client) -> Result<Self> {
        let Reply::Values(clocks) = call(client, Request::Backup(BackupOp::Clocks)).await? else {
            bail!(UNEXPECTED_REPLY)
        };
        let members = clocks.iter().filter_map(|clock| {
            let Some(Plain::I64(millis)) = clock.plain() else { return None };
            SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(millis.try_into().ok()?))
        });
        Ok(Self::new(members.chain([SystemTime::now()]).collect()))
    }

    fn new(mut readings: Vec<SystemTime>) -> Self {
        readings.sort_unstable();
        Self { readings, read: Instant::now() }
    }

    /// The median clock, or the later of the middle two. An age that starts here is never overestimated.
    pub(super) fn late(&self) -> SystemTime {
        self.readings[self.readings.len() / 2] + self.read.elapsed()
    }

    /// The median clock, or the earlier of the middle two. An age that ends here is never overestimated.
    pub(super) fn early(&self) -> SystemTime {
        self.readings[(self.readings.len() - 1) / 2] + self.read.elapsed()
    }
}

#[test]
fn one_wrong_clock_never_makes_a_backup_older() {
    let at = |day: u64| SystemTime::UNIX_EPOCH + Duration::from_secs(day * 86_400);
    let clocks = |days: &[u64]| Clocks::new(days.iter().copied().map(at).collect());
    let day = |time: SystemTime| time.duration_since(at(0)).unwrap().as_secs() / 86_400;
    assert_eq!([day(clocks(&[9, 5]).early()), day(clocks(&[5, 1]).late())], [5, 5]);
    for one_is_wrong in [&[5, 9, 5][..], &[5, 5, 1], &[9, 5, 5, 5], &[5, 5, 5, 1]] {
        assert_eq!([day(clocks(one_is_wrong).early()), day(clocks(one_is_wrong).late())], [5, 5]);
    }
}
