//! What operators do to a cluster, and the slips that they make. Each needs a cluster and a workload
//! that chance would seldom bring together, so a story that has one is drawn around it.

use anyhow::Result;

use super::{Nemesis, cluster::PERSISTENCE_FLAGS, pick};
use crate::{check::workload::Feature, sim::Step};

const HOUR: i64 = 3600;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Theme {
    /// Each member in turn loses its catalogs, and the next waits only for readiness and `safe`.
    NewDisks,
    /// A member comes back from a snapshot of its latest run.
    StaleSnapshot,
    /// Every member runs once without one of its `persistence` flags.
    ForgottenFlag,
    /// One wall clock is far ahead for a while.
    FastClock,
    /// A keeper goes on importing and editing while it is cut off.
    LoneKeeper,
    /// A keeper is killed during an import, on slow disks.
    KilledDuringImport,
    /// A member that has the only copies leaves under a throttle.
    SlowLeave,
    /// The cluster is restored from a backup.
    Restore,
    /// The memory or the disks are small, and a member is away while they are full.
    NoRoom,
}

impl Theme {
    pub(super) const ALL: [Self; 9] = [
        Self::NewDisks,
        Self::StaleSnapshot,
        Self::ForgottenFlag,
        Self::FastClock,
        Self::LoneKeeper,
        Self::KilledDuringImport,
        Self::SlowLeave,
        Self::Restore,
        Self::NoRoom,
    ];

    pub(super) fn needs_directories(self) -> bool {
        matches!(self, Self::StaleSnapshot | Self::ForgottenFlag | Self::FastClock | Self::KilledDuringImport)
    }

    pub(super) fn features(self) -> &'static [Feature] {
        match self {
            Self::NewDisks | Self::KilledDuringImport => &[Feature::Inventory],
            Self::LoneKeeper => &[Feature::Inventory, Feature::SerialVersions],
            Self::ForgottenFlag => &[Feature::SecondMap],
            Self::FastClock => &[Feature::Expiry],
            Self::SlowLeave => &[Feature::LargeValues],
            Self::Restore => &[Feature::Limits],
            Self::StaleSnapshot | Self::NoRoom => &[],
        }
    }
}

impl Nemesis {
    pub(super) fn themed_episode(&mut self, theme: Theme) -> Result<()> {
        match theme {
            Theme::NewDisks => self.replace_each_disk(),
            Theme::StaleSnapshot => self.return_from_a_snapshot(),
            Theme::ForgottenFlag => self.forget_a_flag(),
            Theme::FastClock => self.run_with_a_fast_clock(),
            Theme::LoneKeeper => self.cut_a_keeper_off(),
            Theme::KilledDuringImport => self.kill_during_an_import(),
            Theme::SlowLeave => self.leave_slowly(),
            Theme::Restore => self.restore_a_backup(),
            Theme::NoRoom => self.run_out_of_room(),
        }
    }

    fn replace_each_disk(&mut self) -> Result<()> {
        for member in self.shuffled() {
            self.stop(member)?;
            if self.is_durable(member) {
                self.play(Step::Wipe(member))?;
            }
            self.restart(member)?;
            self.play_all([Step::UntilReady, Step::UntilSafe])?;
        }
        self.play(Step::RemoveAbsent)
    }

    fn return_from_a_snapshot(&mut self) -> Result<()> {
        let (member, mut others) = (self.victim(), self.shuffled());
        others.retain(|&other| other != member);
        self.play(Step::TakeSnapshot(member))?;
        self.wait(1500..4000)?;
        if self.rng.u32(..4) == 0 {
            // The others run on.
            others.clear();
        }
        self.play_all(others.iter().copied().chain([member]).map(Step::Crash))?;
        self.play(Step::RevertToSnapshot(member))?;
        for member in [member].into_iter().chain(others) {
            self.play(Step::Start(member))?;
            let millis = pick(&mut self.rng, [0..300, 0..3000, 4000..7000]);
            self.wait(millis)?;
        }
        self.play_all([Step::UntilSafe, Step::RemoveAbsent])
    }

    fn forget_a_flag(&mut self) -> Result<()> {
        let key = pick(&mut self.rng, PERSISTENCE_FLAGS);
        let members = self.world().members();
        self.play_all(members.clone().map(|member| Step::Forget { member, key: key.into() }))?;
        self.cut_the_power()?;
        self.play(Step::UntilSafe)?;
        self.wait(1000..3000)?;
        self.play_all(members.map(|member| Step::Set { member, key: key.into(), value: "sync".into() }))?;
        self.cut_the_power()?;
        self.play(Step::UntilSafe)
    }

    fn run_with_a_fast_clock(&mut self) -> Result<()> {
        let member = self.victim();
        self.wait(1000..2000)?;
        for seconds in [pick(&mut self.rng, [HOUR, 2 * HOUR, 365 * 24 * HOUR]), 0] {
            // A clock steps while its member runs, or is wrong from a boot of its machine or of all.
            let everyone = self.shuffled();
            let rebooted = match self.rng.u32(..if seconds == 0 { 3 } else { 6 }) {
                0 => Vec::new(),
                1 => vec![member],
                _ => everyone,
            };
            self.play_all(rebooted.iter().copied().map(Step::Crash))?;
            self.play(Step::SkewWallClock { member, seconds })?;
            self.play_all(rebooted.into_iter().flat_map(|member| [Step::Reboot(member), Step::Start(member)]))?;
            self.play(Step::UntilSafe)?;
            self.wait(2000..4000)?;
        }
        Ok(())
    }

    fn cut_a_keeper_off(&mut self) -> Result<()> {
        let member = self.victim();
        self.wait(1000..2000)?;
        self.play(Step::Split(vec![member]))?;
        self.wait(6000..12_000)?;
        self.play_all([Step::Heal, Step::UntilSafe])
    }

    fn kill_during_an_import(&mut self) -> Result<()> {
        let members = self.shuffled();
        for &member in &members {
            let millis = pick(&mut self.rng, [0, 20, 150, 400]);
            self.play(Step::SlowDisk { member, millis })?;
        }
        self.play(Step::Import { member: members[0], records: 600 })?;
        self.wait(100..1000)?;
        self.play(Step::Crash(members[1]))?;
        self.wait(0..3500)?;
        self.play(Step::Start(members[1]))?;
        self.wait(3000..6000)?;
        self.play_all([Step::Heal, Step::UntilSafe, Step::UntilConverged])
    }

    fn leave_slowly(&mut self) -> Result<()> {
        let member = self.victim();
        let configure = |key: &str, value: &str| Step::Configure { key: key.into(), value: value.into() };
        self.wait(1000..2000)?;
        // The callers' writes would outrun the copies.
        self.play(Step::StopLoad)?;
        self.play(configure("replication.leader.throttled.rate", "4KB"))?;
        self.play(configure("replication.leader.throttled", "true"))?;
        self.play_all([Step::AskToLeave(member), Step::UntilLeft(member)])?;
        self.play(configure("replication.leader.throttled", "false"))
    }

    fn run_out_of_room(&mut self) -> Result<()> {
        let blueprint = &self.world().blueprint;
        let all_persists = blueprint.persists() && blueprint.text("persistence") != Some("none");
        let mut limits = vec![Step::LimitMemory(self.rng.u64(1_000_000..4_000_000))];
        if all_persists {
            limits.push(Step::LimitDisks(self.rng.u64(2_000_000..8_000_000)));
            self.rng.shuffle(&mut limits);
            limits.truncate(self.rng.usize(1..=2));
        }
        // The callers take any refusal for a fault.
        self.play_all([Step::StopLoad].into_iter().chain(limits).chain([Step::FillUp]))?;
        let member = self.victim();
        if all_persists && self.world().blueprint.text("persistence") == Some("sync") && self.rng.u32(..3) == 0 {
            self.cut_the_power()?;
        } else {
            self.stop(member)?;
            self.wait_short_or_long()?;
            self.restart(member)?;
        }
        self.play_all([Step::MakeRoom, Step::LiftLimits, Step::StartLoad])
    }

    fn restore_a_backup(&mut self) -> Result<()> {
        self.play(Step::BackUpCluster)?;
        self.measured_episode()?;
        self.play(Step::RestoreCluster)
    }
}
