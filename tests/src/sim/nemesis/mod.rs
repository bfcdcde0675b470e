//! Draws a cluster and a story of faults from a seed.
//!
//! In a *measured* story each fault strikes a safe cluster, and destroys no more than `backups`
//! members' memories, so nothing at all may be lost. In a *wild* one faults pile up, and partitions
//! may be lost, but only if that is reported. Some measured stories have a [`Theme`].
//!
//! The nemesis looks at the world to choose each step, but acts on it only through steps. So the
//! steps alone tell the same story again.

mod cluster;
mod episodes;
mod themes;

use std::ops::Range;

use anyhow::Result;
use themes::Theme;

use super::{Report, Role, Step, Story, World, story::Teller};

/// Runs the story of this seed, and checks every promise.
pub fn run(seed: u64) -> Result<Report> {
    draw(seed).1
}

/// The same, with the story as far as it went.
pub fn draw(seed: u64) -> (Story, Result<Report>) {
    let mut rng = fastrand::Rng::with_seed(seed ^ 0x6e65_6d65_7369_7300);
    // In turn, so that any few dozen seeds in a row have each theme more than once.
    let theme = Theme::ALL.get(seed as usize % (2 * Theme::ALL.len())).copied();
    let wild = theme.is_none() && rng.u32(..3) > 0;
    let blueprint = cluster::draw(&mut rng, theme);
    let may_lose = wild || blueprint.text("on-partition-loss").is_some();
    let mut nemesis = Nemesis { teller: Teller::new(seed, blueprint, may_lose), rng };
    let told = nemesis.tell_story(theme, wild);
    let report = nemesis.teller.end(told);
    (nemesis.teller.story, report)
}

struct Nemesis {
    teller: Teller,
    rng: fastrand::Rng,
}

impl Nemesis {
    fn tell_story(&mut self, theme: Option<Theme>, wild: bool) -> Result<()> {
        for member in 0..self.world().blueprint.founders {
            self.play(Step::Start(member))?;
            self.wait(0..300)?;
        }
        self.play(Step::UntilSafe)?;
        // Only now, since a cluster is founded once all on the join list have answered.
        let is_edge = |role: &Role| role.lite && role.abstains;
        if let Some(edge) = self.world().blueprint.roles.iter().position(is_edge) {
            self.play_all([Step::PutBehindNat(edge), Step::BreakConnections(edge), Step::Wait(500), Step::UntilSafe])?;
        }
        self.play(Step::StartLoad)?;
        self.wait(500..1500)?;
        for _ in 0..self.rng.u32(if theme.is_some() { 0..2 } else { 2..5 }) {
            if wild { self.wild_episode() } else { self.measured_episode() }?;
        }
        theme.map_or(Ok(()), |theme| self.themed_episode(theme))
    }

    fn world(&mut self) -> &mut World {
        &mut self.teller.world
    }

    fn play(&mut self, step: Step) -> Result<()> {
        self.teller.play(step)
    }

    fn play_all(&mut self, steps: impl IntoIterator<Item = Step>) -> Result<()> {
        steps.into_iter().try_for_each(|step| self.play(step))
    }

    /// A running member, and the leader more often than its share.
    fn victim(&mut self) -> usize {
        let (leader, running) = (self.world().leader(), self.world().running());
        leader.filter(|_| self.rng.u32(..3) == 0).or_else(|| self.rng.choice(running)).unwrap_or(0)
    }

    fn is_durable(&self, member: usize) -> bool {
        self.teller.world.hosts[member].role.durable
    }

    /// The running members, in any order.
    fn shuffled(&mut self) -> Vec<usize> {
        let mut members = self.world().running();
        self.rng.shuffle(&mut members);
        members
    }

    fn restart(&mut self, member: usize) -> Result<()> {
        if self.rng.u32(..5) == 0 {
            self.play(Step::Readdress(member))?;
        }
        if self.rng.bool() {
            self.play(Step::Reboot(member))?;
        }
        self.play(Step::Start(member))
    }

    /// Stops a member, in good order or not.
    fn stop(&mut self, member: usize) -> Result<()> {
        match self.rng.bool() {
            true => self.play(Step::Crash(member)),
            false => self.play_all([Step::AskToLeave(member), Step::UntilLeft(member)]),
        }
    }

    /// Less than a lease, about one, or long enough for every timeout.
    fn wait_short_or_long(&mut self) -> Result<()> {
        let millis = pick(&mut self.rng, [0..300, 300..1800, 1800..4500, 1800..4500, 4500..8000]);
        self.wait(millis)
    }

    fn wait(&mut self, millis: Range<u64>) -> Result<()> {
        let millis = self.rng.u64(millis);
        self.play(Step::Wait(millis))
    }
}

fn pick<T, const N: usize>(rng: &mut fastrand::Rng, choices: [T; N]) -> T {
    rng.choice(choices).expect("there are choices")
}
