//! The faults that may strike any cluster.

use anyhow::{Context, Result};

use super::{Nemesis, pick};
use crate::sim::{DiskFault, Step, keeper::WIDEST_SKEW};

impl Nemesis {
    pub(super) fn measured_episode(&mut self) -> Result<()> {
        let running = self.world().running();
        let status = self.world().status(running[0]).context("a safe member has a status")?;
        let hosts = status.members.iter().filter(|member| !member.lite).count();
        let voters = status.members.iter().filter(|member| member.voter).count();
        let all_durable = running.iter().all(|&member| self.is_durable(member));
        let backups = self.world().blueprint.setting("backups").unwrap_or(1) as usize;
        // Members with directories can all come back. Others take their votes with them.
        let expendable = backups.min(hosts - 1).min(if all_durable { usize::MAX } else { (voters - 1) / 2 });
        let victim = self.victim();
        match self.rng.u32(..10) {
            _ if self.world().blueprint.persists() && all_durable && self.rng.u32(..3) == 0 => {
                self.cut_the_power()?;
            }
            0..3 if expendable > 0 => {
                let mut victims = vec![victim];
                victims.extend(
                    self.rng.choose_multiple(running, expendable - 1).into_iter().filter(|&other| other != victim),
                );
                self.play_all(victims.iter().copied().map(Step::Crash))?;
                self.wait_short_or_long()?;
                victims.into_iter().try_for_each(|member| self.restart(member))?;
            }
            3 if expendable > 0 && voters > 1 && self.is_durable(victim) => self.restore_directory(victim)?,
            4 | 5 if hosts > 1 => {
                self.play_all([Step::AskToLeave(victim), Step::UntilLeft(victim)])?;
                self.wait(0..1000)?;
                self.restart(victim)?;
            }
            6 => {
                self.strike_during_a_move(victim)?;
                self.wait(2000..4000)?;
                self.play(Step::Heal)?;
            }
            _ => {
                for _ in 0..self.rng.u32(1..4) {
                    self.disturb()?;
                    self.wait_short_or_long()?;
                    self.start_one()?;
                }
                self.play(Step::Heal)?;
            }
        }
        self.wait(300..600)?;
        self.play(Step::UntilSafe)
    }

    pub(super) fn wild_episode(&mut self) -> Result<()> {
        for _ in 0..self.rng.u32(1..5) {
            let victim = self.victim();
            match self.rng.u32(..10) {
                0..3 if self.is_expendable(victim) => {
                    self.play(Step::Crash(victim))?;
                    if self.rng.bool() {
                        self.wait(0..1000)?;
                        self.restart(victim)?;
                    }
                }
                3 if self.is_expendable(victim) => self.play(Step::AskToLeave(victim))?,
                4 if self.world().blueprint.persists() && self.rng.bool() => self.cut_the_power()?,
                4 => self.start_one()?,
                5 => self.strike_during_a_move(victim)?,
                _ => self.disturb()?,
            }
            self.wait_short_or_long()?;
        }
        self.play(Step::Heal)?;
        if self.rng.bool() {
            self.world().stopped().into_iter().try_for_each(|member| self.restart(member))?;
        }
        self.wait(0..3000)
    }

    /// Every member that has a disk crashes, at once or nearly, and they return in any order.
    pub(super) fn cut_the_power(&mut self) -> Result<()> {
        let mut members = self.shuffled();
        members.retain(|&member| self.is_durable(member));
        let apart = pick(&mut self.rng, [0..1, 0..100, 0..3000]);
        for &member in &members {
            self.play(Step::Crash(member))?;
            self.wait(apart.clone())?;
        }
        self.rng.shuffle(&mut members);
        for member in members {
            self.restart(member)?;
            self.wait(0..1500)?;
        }
        Ok(())
    }

    /// Cuts a primary off while its partitions move, when it may not yet know what has committed.
    fn strike_during_a_move(&mut self, victim: usize) -> Result<()> {
        let Some(leader) = self.world().leader().filter(|&leader| leader != victim) else { return Ok(()) };
        let Some(other) = self.shuffled().into_iter().find(|&other| other != victim && other != leader) else {
            return Ok(());
        };
        self.play(Step::Pause(other))?;
        self.wait(2500..3000)?;
        let millis = self.rng.u64(30..70);
        self.play_all([Step::Delay { one: victim, other: leader, millis }, Step::Resume(other)])?;
        self.wait(300..1000)?;
        let strike = pick(&mut self.rng, [Step::Split(vec![victim]), Step::Hold(victim, leader)]);
        self.play(strike)
    }

    /// A fault that destroys nothing.
    fn disturb(&mut self) -> Result<()> {
        let (member, members) = (self.victim(), self.world().members());
        let (is_durable, rng) = (self.is_durable(member), &mut self.rng);
        let (other, others) = (rng.usize(members.clone()), members.clone().filter(|&other| other != member));
        let steps = match rng.u32(..16) {
            0 | 1 => vec![Step::Pause(member)],
            2 | 3 => vec![Step::Split(vec![member])],
            4 => vec![Step::Split(members.filter(|_| rng.bool()).collect())],
            5 if other != member => vec![Step::Cut(member, other)],
            6 if rng.bool() => others.map(|other| Step::CutOneWay(member, other)).collect(),
            6 => others.map(|other| Step::CutOneWay(other, member)).collect(),
            7 if other != member => vec![Step::Hold(member, other)],
            8 => others.map(|other| Step::Hold(member, other)).collect(),
            9 if other != member => vec![Step::Delay { one: member, other, millis: rng.u64(20..700) }],
            10 => vec![Step::HoldClients(member)],
            11 => {
                let widest = WIDEST_SKEW.as_secs() as i64;
                vec![Step::SkewWallClock { member, seconds: rng.i64(-widest..widest) }]
            }
            12 if is_durable => {
                let faults = [DiskFault::Full, DiskFault::NoRoom, DiskFault::FailsAfter(rng.u32(..30))];
                vec![Step::FailDisk { member, fault: pick(rng, faults) }]
            }
            13 if is_durable => vec![Step::SlowDisk { member, millis: pick(rng, [30, 150, 800]) }],
            14 => vec![Step::LimitRate { member, rate: pick(rng, [30_000, 250_000]) }],
            _ if rng.u32(..4) == 0 => vec![Step::BreakClientsConnections],
            _ => vec![Step::BreakConnections(member)],
        };
        self.play_all(steps)
    }

    /// Puts a member's directory back to before its latest start.
    fn restore_directory(&mut self, member: usize) -> Result<()> {
        self.play_all([Step::Crash(member), Step::TakeSnapshot(member), Step::Start(member), Step::UntilSafe])?;
        self.wait(500..1500)?;
        self.play_all([Step::Crash(member), Step::RevertToSnapshot(member), Step::Start(member), Step::UntilSafe])?;
        self.play_all([Step::ExpectNewId(member), Step::RemoveAbsent])
    }

    /// Whether it runs, and some founder would still know the cluster without its memory.
    fn is_expendable(&mut self, member: usize) -> bool {
        let world = self.world();
        let remembers = |other: usize| {
            let state = world.hosts[other].state.lock();
            world.hosts[other].role.durable || other != member && state.ready && !state.asked_to_leave
        };
        (0..world.blueprint.founders).any(remembers) && world.running().contains(&member)
    }

    fn start_one(&mut self) -> Result<()> {
        let stopped = self.world().stopped();
        self.rng.choice(stopped).map_or(Ok(()), |member| self.restart(member))
    }
}
