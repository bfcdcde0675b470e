//! A story as data: a cluster, and the faults that strike it, in order and with their times.
//!
//! A seed draws other faults as soon as the nemesis changes, but a story that has been written out
//! stays the same. Its text is TOML. A failing seed prints it, ready to be replayed and checked in.

use std::{fmt, str::FromStr, time::Duration};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Blueprint, DiskFault, Report, World};

/// A whole run. It begins with nothing started, and ends with a heal and every check.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Story {
    /// Draws the callers' operations, the network's delays and the order of tasks, but no fault.
    pub seed: u64,
    /// Whether it goes beyond the promise, so that a reported loss is allowed.
    pub may_lose: bool,
    /// What happens.
    pub steps: Vec<Step>,
    /// To whom.
    pub cluster: Blueprint,
}

/// One thing that is done, or waited for. Members are named by their numbers, and times are in milliseconds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[expect(missing_docs, reason = "each calls one method of `World`, which says what it does")]
pub enum Step {
    Start(usize),
    StartAll,
    Crash(usize),
    AskToLeave(usize),
    Pause(usize),
    Resume(usize),
    Reboot(usize),
    Readdress(usize),
    Set { member: usize, key: String, value: String },
    Forget { member: usize, key: String },
    SkewWallClock { member: usize, seconds: i64 },

    Split(Vec<usize>),
    Cut(usize, usize),
    CutOneWay(usize, usize),
    Hold(usize, usize),
    HoldClients(usize),
    Delay { one: usize, other: usize, millis: u64 },
    LimitRate { member: usize, rate: u32 },
    PutBehindNat(usize),
    BreakConnections(usize),
    BreakClientsConnections,

    FailDisk { member: usize, fault: DiskFault },
    SlowDisk { member: usize, millis: u64 },
    Wipe(usize),
    TakeSnapshot(usize),
    RevertToSnapshot(usize),
    Heal,

    LimitMemory(u64),
    LimitDisks(u64),
    FillUp,
    MakeRoom,
    LiftLimits,

    StartLoad,
    StopLoad,
    Import { member: usize, records: u32 },
    Configure { key: String, value: String },
    BackUpCluster,
    RestoreCluster,
    RemoveAbsent,

    Wait(u64),
    UntilLeft(usize),
    UntilReady,
    UntilSafe,
    UntilConverged,
    ExpectNewId(usize),
}

impl Story {
    /// Tells it, and checks every promise.
    pub fn tell(&self) -> Result<Report> {
        let mut teller = Teller::new(self.seed, self.cluster.clone(), self.may_lose);
        let told = self.steps.iter().try_for_each(|step| teller.play(step.clone()));
        teller.end(told)
    }
}

impl FromStr for Story {
    type Err = toml::de::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        toml::from_str(text)
    }
}

impl fmt::Display for Story {
    /// Each step has one line, where a serializer would give it a table of its own.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "seed = {}\nmay-lose = {}\nsteps = [", self.seed, self.may_lose)?;
        for step in &self.steps {
            writeln!(f, "    {},", toml::Value::try_from(step).map_err(|_| fmt::Error)?)?;
        }
        writeln!(f, "]\n\n[cluster]")?;
        let cluster = toml::Table::try_from(&self.cluster).map_err(|_| fmt::Error)?;
        cluster.iter().try_for_each(|(key, value)| writeln!(f, "{key} = {value}"))
    }
}

/// Plays steps in a world, and keeps them as a story.
pub(super) struct Teller {
    pub(super) world: World,
    pub(super) story: Story,
}

impl Teller {
    pub(super) fn new(seed: u64, cluster: Blueprint, may_lose: bool) -> Self {
        Self { world: World::new(seed, cluster.clone()), story: Story { seed, may_lose, steps: Vec::new(), cluster } }
    }

    pub(super) fn play(&mut self, step: Step) -> Result<()> {
        self.story.steps.push(step.clone());
        let world = &mut self.world;
        match step {
            Step::Start(member) => world.start(member),
            Step::StartAll => world.start_all(),
            Step::Crash(member) => world.crash(member),
            Step::AskToLeave(member) => world.ask_to_leave(member),
            Step::Pause(member) => world.set_paused(member, true),
            Step::Resume(member) => world.set_paused(member, false),
            Step::Reboot(member) => world.reboot(member),
            Step::Readdress(member) => world.readdress(member),
            Step::Set { member, key, value } => world.set(member, &key, &value),
            Step::Forget { member, key } => world.forget(member, &key),
            Step::SkewWallClock { member, seconds } => world.skew_wall_clock(member, seconds),
            Step::Split(side) => world.split(&side),
            Step::Cut(one, other) => world.cut(one, other),
            Step::CutOneWay(from, to) => world.cut_one_way(from, to),
            Step::Hold(one, other) => world.hold(one, other),
            Step::HoldClients(member) => world.hold_clients(member),
            Step::Delay { one, other, millis } => world.delay(one, other, Duration::from_millis(millis)),
            Step::LimitRate { member, rate } => world.limit_rate(member, rate),
            Step::PutBehindNat(member) => world.put_behind_nat(member),
            Step::BreakConnections(member) => world.break_connections(Some(member)),
            Step::BreakClientsConnections => world.break_connections(None),
            Step::FailDisk { member, fault } => world.fail_disk(member, fault),
            Step::SlowDisk { member, millis } => world.slow_disk(member, Duration::from_millis(millis)),
            Step::Wipe(member) => world.wipe(member),
            Step::TakeSnapshot(member) => world.take_snapshot(member),
            Step::RevertToSnapshot(member) => world.revert_to_snapshot(member)?,
            Step::Heal => world.heal(),
            Step::LimitMemory(extra) => world.limit_memory(extra)?,
            Step::LimitDisks(extra) => world.limit_disks(extra),
            Step::FillUp => _ = world.fill_up()?,
            Step::MakeRoom => world.make_room()?,
            Step::LiftLimits => world.lift_limits()?,
            Step::StartLoad => world.start_load()?,
            Step::StopLoad => world.until_idle()?,
            Step::Import { member, records } => world.import(member, records),
            Step::Configure { key, value } => {
                let member = world.any_running()?;
                world.configure(member, &[(&key, &value)])?;
            }
            Step::BackUpCluster => world.back_up_cluster()?,
            Step::RestoreCluster => world.restore_cluster()?,
            Step::RemoveAbsent => world.remove_absent()?,
            Step::Wait(millis) => world.wait(Duration::from_millis(millis))?,
            Step::UntilLeft(member) => world.until_left(member)?,
            Step::UntilReady => world.until_ready()?,
            Step::UntilSafe => world.until_safe()?,
            Step::UntilConverged => world.until_converged()?,
            Step::ExpectNewId(member) => world.expect_new_id(member)?,
        }
        Ok(())
    }

    /// Checks every promise, unless a step has failed already. An error has the story with it.
    pub(super) fn end(&mut self, told: Result<()>) -> Result<Report> {
        let Self { world, story } = self;
        let report = told.and_then(|()| {
            world.mend(story.may_lose)?;
            world.wait(Duration::from_millis(750))?;
            let report = world.finish()?;
            ensure!(story.may_lose || report.losses == 0, "{} partitions were lost within the promise", report.losses);
            Ok(report)
        });
        world.needs_checks = false;
        report.with_context(|| format!("{}\n\n{story}\nThat story failed", world.timeline.join("\n")))
    }
}
