//! Draws a cluster and a story of faults from a seed.
//!
//! In a *measured* story each fault strikes a safe cluster, and destroys no more than `backups`
//! members' memories, so nothing at all may be lost. In a *wild* one faults pile up, and partitions
//! may be lost, but only if that is reported.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::{Blueprint, DiskFault, Report, Role, World};
use crate::check::Harm;

const EPISODES: std::ops::Range<u32> = 2..5;

/// Runs the story of this seed, and checks every promise.
pub fn run(seed: u64) -> Result<Report> {
    let mut rng = fastrand::Rng::with_seed(seed ^ 0x6e65_6d65_7369_7300);
    let backups = *rng.choice(&[0, 1, 1, 1, 1, 2, 2, 3]).expect("there are choices");
    let blueprint = blueprint(&mut rng, backups);
    let wild = rng.bool();
    let mut nemesis =
        Nemesis { world: World::new(seed, blueprint.clone()), rng, backups, wild, votes_destroyed: false };
    let result = nemesis.tell_story();
    let story = nemesis.world.story.join("\n");
    result.with_context(|| {
        format!("seed {seed} failed, {}\n{blueprint:?}\n{story}\n", if wild { "wild" } else { "measured" })
    })
}

fn blueprint(rng: &mut fastrand::Rng, backups: usize) -> Blueprint {
    let size = *rng.choice(&[1, 2, 3, 3, 3, 3, 3, 3, 4, 4, 4, 5, 5, 6, 7]).expect("there are choices");
    let (durability, zones) =
        (*rng.choice(&[0.0, 0.5, 1.0, 1.0]).expect("there are choices"), rng.u8(..4).saturating_sub(1) * 3 / 2);
    let role = |member| Role {
        durable: rng.f64() < durability,
        lite: member >= 3 && rng.u32(..5) == 0,
        zone: (zones > 1).then(|| member as u8 % zones),
    };
    let roles = Vec::from_iter((0..size).map(role));
    let founders = if size > 3 { rng.usize(3..=size) } else { size };
    let mut settings = vec![("backups", backups.to_string())];
    if backups > 0 && size > 2 && rng.u32(..5) == 0 {
        settings.push(("min-copies", "2".into()));
    }
    if roles.iter().all(|role| role.durable || role.lite) && rng.u32(..4) > 0 {
        // The second is the name of the workload's map and set.
        let modes = [("persistence", "sync"), ("structure.checked.persistence", "sync"), ("persistence", "async")];
        let (key, mode) = modes[rng.usize(..5).saturating_sub(2)];
        // So little that the journals are compacted all the time.
        settings.extend([(key, mode.into()), ("journal.slack", "16KiB".into())]);
    } else if rng.u32(..10) == 0 {
        settings.push(("on-partition-loss", "reset".into()));
    }
    if rng.u32(..5) == 0 {
        settings.push(("rebalance.delay", format!("{}s", rng.u32(1..8))));
    }
    // With more members than it expects, a name could found a second cluster while the first is down.
    let by_dns = rng.u32(..3) == 0 && founders == size;
    // A lease that outlasts an election shows whether a new leader waits for it.
    if rng.u32(..6) == 0 {
        settings.push(("session.lease", "4s".into()));
    }
    settings.push(("merge.max-report-leases", rng.u32(1..3).to_string()));
    let purges = rng.u32(..3) == 0;
    // A balancer that is never content, so that partitions are shifted amid the faults.
    if rng.u32(..3) == 0 {
        let restless = [
            ("load.min-rate", "1"),
            ("balance.patience", "1s"),
            ("balance.cool-down", "0s"),
            ("balance.tolerance", "2"),
        ];
        settings.extend(restless.map(|(key, value)| (key, value.into())));
    }
    Blueprint { roles, founders, settings, by_dns, purges }
}

struct Nemesis {
    world: World,
    rng: fastrand::Rng,
    backups: usize,
    wild: bool,
    /// A member's log has been destroyed in a wild story, so the quorum may be gone for good.
    votes_destroyed: bool,
}

impl Nemesis {
    fn tell_story(&mut self) -> Result<Report> {
        for member in 0..self.world.blueprint.founders {
            self.world.start(member);
            self.wait(0..300)?;
        }
        self.world.until_safe()?;
        self.world.set_load(true);
        self.wait(500..1500)?;
        for _ in 0..self.rng.u32(EPISODES) {
            if self.wild { self.wild_episode() } else { self.measured_episode() }?;
        }
        self.world.heal();
        let all_have_left =
            |world: &mut World| world.running().iter().all(|&member| !world.hosts[member].state.lock().asked_to_leave);
        self.world.until("those who leave have left", Duration::from_secs(60), all_have_left)?;
        self.rescue()?;
        self.wait(500..1000)?;
        let report = self.world.finish()?;
        let may_lose = self.wild || self.world.blueprint.settings.iter().any(|(_, value)| value == "reset");
        ensure!(may_lose || report.losses == 0, "{} partitions were lost within the promise", report.losses);
        Ok(report)
    }

    fn measured_episode(&mut self) -> Result<()> {
        let running = self.world.running();
        let status = self.world.status(running[0]).context("a safe member has a status")?;
        let hosts = status.members.iter().filter(|member| !member.lite).count();
        let voters = status.members.iter().filter(|member| member.voter).count();
        let all_durable = running.iter().all(|&member| self.world.hosts[member].role.durable);
        // Members with directories can all come back. Others take their votes with them.
        let expendable = self.backups.min(hosts - 1).min(if all_durable { usize::MAX } else { (voters - 1) / 2 });
        let victim = self.victim();
        match self.rng.u32(..10) {
            _ if self.world.blueprint.persists() && all_durable && self.rng.u32(..3) == 0 => self.cut_the_power()?,
            0..3 if expendable > 0 => {
                let mut victims = vec![victim];
                victims.extend(
                    self.rng.choose_multiple(running, expendable - 1).into_iter().filter(|&other| other != victim),
                );
                victims.iter().for_each(|&member| self.world.crash(member));
                self.wait_short_or_long()?;
                victims.iter().for_each(|&member| self.restart(member));
            }
            3 if expendable > 0 && voters > 1 && self.world.hosts[victim].role.durable => {
                self.restore_directory(victim)?
            }
            4 | 5 if hosts > 1 => {
                self.world.ask_to_leave(victim);
                self.world.until("it has left", Duration::from_secs(20), |world| !world.running().contains(&victim))?;
                self.wait(0..1000)?;
                self.restart(victim);
            }
            6 => {
                self.strike_during_a_move(victim)?;
                self.wait(2000..4000)?;
                self.world.heal();
            }
            _ => {
                for _ in 0..self.rng.u32(1..4) {
                    self.disturb();
                    self.wait_short_or_long()?;
                    self.start_one();
                }
                self.world.heal();
            }
        }
        self.wait(300..600)?;
        self.world.until_safe()
    }

    fn wild_episode(&mut self) -> Result<()> {
        for _ in 0..self.rng.u32(1..5) {
            let victim = self.victim();
            match self.rng.u32(..10) {
                0..3 if self.is_expendable(victim) => {
                    self.world.crash(victim);
                    if self.rng.bool() {
                        self.wait(0..1000)?;
                        self.restart(victim);
                    }
                }
                3 if self.is_expendable(victim) => self.world.ask_to_leave(victim),
                4 if self.world.blueprint.persists() && self.rng.bool() => self.cut_the_power()?,
                4 => self.start_one(),
                5 => self.strike_during_a_move(victim)?,
                _ => self.disturb(),
            }
            self.wait_short_or_long()?;
        }
        self.world.heal();
        if self.rng.bool() {
            self.start_all();
        }
        self.wait(0..3000)
    }

    /// Every member that has a disk crashes, at once or nearly, and they return in any order.
    fn cut_the_power(&mut self) -> Result<()> {
        let mut members = self.world.running();
        members.retain(|&member| self.world.hosts[member].role.durable);
        let (apart, together) = (self.rng.choice([0..1, 0..100, 0..3000]).expect("there are choices"), 0..1500);
        for (step, pause) in [(Self::crash as fn(&mut Self, usize), apart), (Self::restart, together)] {
            self.rng.shuffle(&mut members);
            for &member in &members {
                step(self, member);
                self.world.run_for(Duration::from_millis(self.rng.u64(pause.clone())))?;
            }
        }
        Ok(())
    }

    fn crash(&mut self, member: usize) {
        self.world.crash(member);
    }

    /// Cuts a primary off while its partitions move, when it may not yet know what has committed.
    fn strike_during_a_move(&mut self, victim: usize) -> Result<()> {
        let Some(leader) = self.world.leader().filter(|&leader| leader != victim) else { return Ok(()) };
        let others = self.world.running().into_iter().filter(|&other| other != victim && other != leader);
        let Some(other) = self.rng.choice(Vec::from_iter(others)) else { return Ok(()) };
        self.world.set_paused(other, true);
        self.wait(2500..3000)?;
        self.world.delay(victim, leader, Duration::from_millis(self.rng.u64(30..70)));
        self.world.set_paused(other, false);
        self.wait(300..1000)?;
        if self.rng.bool() {
            self.world.split(&[victim])
        } else {
            self.world.hold(victim, leader)
        }
        Ok(())
    }

    /// A fault that destroys nothing.
    fn disturb(&mut self) {
        let (victim, other) = (self.victim(), self.rng.usize(self.world.members()));
        let others = Vec::from_iter(self.world.members().filter(|&member| member != victim));
        match self.rng.u32(..14) {
            0 | 1 => self.world.set_paused(victim, true),
            2 | 3 => self.world.split(&[victim]),
            4 => self.world.split(&Vec::from_iter(self.world.members().filter(|_| self.rng.bool()))),
            5 if other != victim => self.world.cut(victim, other),
            6 if self.rng.bool() => others.into_iter().for_each(|other| self.world.cut_one_way(victim, other)),
            6 => others.into_iter().for_each(|other| self.world.cut_one_way(other, victim)),
            7 if other != victim => self.world.hold(victim, other),
            8 => others.into_iter().for_each(|other| self.world.hold(victim, other)),
            9 if other != victim => self.world.delay(victim, other, Duration::from_millis(self.rng.u64(20..700))),
            10 => self.world.hold_clients(victim),
            11 => self.world.skew_wall_clock(victim, self.rng.i64(-600..600)),
            12 if self.world.hosts[victim].role.durable => {
                let faults = [DiskFault::Full, DiskFault::NoRoom, DiskFault::FailsAfter(self.rng.u32(..30))];
                self.world.fail_disk(victim, faults[self.rng.usize(..3)]);
            }
            _ => self.world.break_connections(Some(victim).filter(|_| self.rng.u32(..4) > 0)),
        }
    }

    /// Puts a member's directory back to before its latest start.
    fn restore_directory(&mut self, member: usize) -> Result<()> {
        self.world.crash(member);
        let restore = self.world.back_up(member);
        self.world.start(member);
        self.world.until_safe()?;
        self.wait(500..1500)?;
        let old = self.world.status(member).context("it is safe")?.member;
        self.world.crash(member);
        restore(&mut self.world);
        self.world.start(member);
        self.world.until_safe()?;
        ensure!(self.world.status(member).is_some_and(|status| status.member != old), "a restored member kept its id");
        Ok(self.world.errand(member, async move |client| client.remove_member(old).await)??)
    }

    /// Does what an operator must after more faults than the cluster can bear alone.
    fn rescue(&mut self) -> Result<()> {
        for _ in 0..3 {
            self.start_all();
            if self.world.until("it is safe unaided", Duration::from_secs(12), World::is_safe).is_ok() || !self.wild {
                break;
            }
            self.start_all();
            let statuses =
                Vec::from_iter(self.world.members().filter_map(|member| Some((member, self.world.status(member)?))));
            if let Some(&(member, _)) =
                statuses.iter().find(|(_, status)| status.connected && status.partitions.lost > 0)
            {
                self.world.tell("accept the loss");
                self.world.errand(member, async |client| client.accept_loss().await)??;
            } else if self.votes_destroyed && statuses.iter().all(|(_, status)| !status.connected) {
                let survivor =
                    statuses.iter().max_by_key(|(_, status)| status.members.len()).context("one survives")?.0;
                self.world.tell(format_args!("recover from m{survivor}"));
                self.world.history().loss(self.world.load.losses.lock().not_before, Harm::Reverts);
                // The survivor's count of losses may be behind the one last seen.
                let mut losses = self.world.load.losses.lock();
                (losses.accepted, losses.restored) = (0, 0);
                drop(losses);
                self.world.errand(survivor, async |client| client.recover().await)??;
            }
        }
        Ok(())
    }

    /// A running member, and the leader more often than its share.
    fn victim(&mut self) -> usize {
        let leader = self.world.leader().filter(|_| self.rng.u32(..3) == 0);
        leader.or_else(|| self.rng.choice(self.world.running())).unwrap_or(0)
    }

    /// Whether some founder would still know the cluster without this member's memory.
    fn is_expendable(&mut self, member: usize) -> bool {
        let hosts = &self.world.hosts;
        let remembers = |other: usize| {
            let state = hosts[other].state.lock();
            hosts[other].role.durable || other != member && state.ready && !state.asked_to_leave
        };
        let expendable = (0..self.world.blueprint.founders).any(remembers);
        self.votes_destroyed |= expendable && !hosts[member].role.durable;
        expendable && self.world.running().contains(&member)
    }

    fn restart(&mut self, member: usize) {
        if self.rng.u32(..5) == 0 {
            self.world.readdress(member);
        }
        self.world.start(member);
    }

    fn stopped(&mut self) -> Vec<usize> {
        let running = self.world.running();
        self.world.members().filter(|member| !running.contains(member)).collect()
    }

    fn start_one(&mut self) {
        let stopped = self.stopped();
        self.rng.choice(stopped).into_iter().for_each(|member| self.restart(member));
    }

    fn start_all(&mut self) {
        self.stopped().into_iter().for_each(|member| self.restart(member));
    }

    /// Less than a lease, about one, or long enough for every timeout.
    fn wait_short_or_long(&mut self) -> Result<()> {
        let millis =
            self.rng.choice([0..300, 300..1800, 1800..4500, 1800..4500, 4500..8000]).expect("there are choices");
        self.wait(millis)
    }

    fn wait(&mut self, millis: std::ops::Range<u64>) -> Result<()> {
        // With the cluster safe, every loss so far has been reported, unless nobody runs to report it.
        if self.world.is_safe() && !self.world.running().is_empty() {
            self.world.load.losses.lock().not_before = self.world.history().now();
        }
        self.world.run_for(Duration::from_millis(self.rng.u64(millis)))
    }
}
