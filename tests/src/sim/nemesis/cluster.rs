//! Draws a cluster and its workload. Each seed has only a few of the features, which keeps it cheap,
//! and lets no feature crowd out the others ("swarm testing").

use fastrand::Rng;

use super::{Theme, pick};
use crate::{
    check::workload::{Feature, LIMITS},
    sim::{Blueprint, Role},
};

/// Between them they make the workload's two maps and its set `sync`.
pub(super) const PERSISTENCE_FLAGS: [&str; 2] =
    ["structure.checked.persistence", "structure.checked-second.persistence"];

const FEATURES: [Feature; 7] = [
    Feature::Expiry,
    Feature::Limits,
    Feature::Bulk,
    Feature::SecondMap,
    Feature::LargeValues,
    Feature::Inventory,
    Feature::SerialVersions,
];

const SENDING_SLOWLY: [(&str, &str); 2] =
    [("structure.inventory.replication.leader.throttled", "true"), ("replication.leader.throttled.rate", "15KB")];
const RECEIVING_SLOWLY: [(&str, &str); 2] =
    [("structure.inventory.replication.follower.throttled", "true"), ("replication.follower.throttled.rate", "50KB")];

type Settings = Vec<(&'static str, String)>;

pub(super) fn draw(rng: &mut Rng, theme: Option<Theme>) -> Blueprint {
    let (roles, backups) = match theme {
        None => (any_roles(rng), pick(rng, [0, 1, 1, 1, 1, 2, 2, 3])),
        Some(theme) => {
            let durable = theme.needs_directories() || rng.bool();
            let backups = if theme == Theme::SlowLeave { 0 } else { pick(rng, [1, 1, 1, 2]) };
            (vec![Role { durable, ..Role::default() }; pick(rng, [3, 3, 3, 3, 4, 5])], backups)
        }
    };
    let size = roles.len();
    let founders = if size > 3 { rng.usize(3..=size) } else { size };
    let needed = theme.map_or(&[][..], Theme::features);
    let drawn = FEATURES.into_iter().filter(|it| rng.u32(..4) == 0 || needed.contains(it));
    let features = Vec::from_iter(drawn.chain([Feature::Tally, Feature::Transactions]));

    let mut settings = vec![("backups", backups.to_string())];
    if backups > 0 && size > 2 && rng.u32(..5) == 0 {
        settings.push(("min-copies", "2".into()));
    }
    settings.extend(persistence(rng, &roles, theme));
    settings.extend(tuning(rng));
    if features.contains(&Feature::Limits) {
        settings.extend(owned(LIMITS));
    }
    if features.contains(&Feature::Inventory) && (theme == Some(Theme::NewDisks) || rng.u32(..3) == 0) {
        // So that a new keeper is filling for some seconds.
        settings.extend(owned(pick(rng, [SENDING_SLOWLY, SENDING_SLOWLY, SENDING_SLOWLY, RECEIVING_SLOWLY])));
    }
    // With more members than it expects, a name could found a second cluster while the first is down.
    let by_dns = rng.u32(..3) == 0 && founders == size;
    Blueprint { roles, founders, settings, by_dns, purges: rng.u32(..3) == 0, features }
}

fn any_roles(rng: &mut Rng) -> Vec<Role> {
    let size = pick(rng, [1, 2, 3, 3, 3, 3, 3, 3, 4, 4, 4, 5, 5, 6, 7]);
    let (durability, zones) = (pick(rng, [0.0, 0.5, 1.0, 1.0]), pick(rng, [0, 0, 0, 3]));
    let role = |member: u8| Role {
        durable: rng.f64() < durability,
        lite: member >= 3 && rng.u32(..5) == 0,
        abstains: member >= 3 && rng.u32(..5) == 0,
        zone: member.checked_rem(zones),
        ..Role::default()
    };
    (0..size).map(role).collect()
}

fn persistence(rng: &mut Rng, roles: &[Role], theme: Option<Theme>) -> Settings {
    let all = |mode| owned([("persistence", mode)]);
    let by_name = |rest: Settings| [rest, owned(PERSISTENCE_FLAGS.map(|flag| (flag, "sync")))].concat();
    let can_persist = roles.iter().all(|role| role.durable || role.lite);
    let mut settings = match theme {
        Some(Theme::StaleSnapshot | Theme::FastClock) => all("sync"),
        Some(Theme::ForgottenFlag) => by_name(pick(rng, [all("none"), Vec::new()])),
        _ if can_persist && rng.u32(..4) > 0 => {
            pick(rng, [all("sync"), all("sync"), all("sync"), by_name(all("none")), all("async"), Vec::new()])
        }
        None if rng.u32(..10) == 0 => return owned([("persistence", "none"), ("on-partition-loss", "reset")]),
        _ if can_persist => return all("none"),
        _ => Vec::new(),
    };
    // So little that the journals are compacted all the time.
    settings.push(("journal.slack", "16KiB".into()));
    settings
}

fn tuning(rng: &mut Rng) -> Settings {
    let mut settings = vec![("merge.max-report-leases", rng.u32(1..3).to_string())];
    if rng.u32(..5) == 0 {
        settings.push(("rebalance.delay", format!("{}s", rng.u32(1..8))));
    }
    // A lease that outlasts an election shows whether a new leader waits for it.
    if rng.u32(..6) == 0 {
        settings.push(("session.lease", "4s".into()));
    }
    // A balancer that is never content, so that partitions are shifted amid the faults.
    if rng.u32(..3) == 0 {
        settings.extend(owned([
            ("load.min-rate", "1"),
            ("balance.patience", "1s"),
            ("balance.cool-down", "0s"),
            ("balance.tolerance", "2"),
        ]));
    }
    settings
}

fn owned<const N: usize>(settings: [(&'static str, &str); N]) -> Settings {
    settings.map(|(key, value)| (key, value.into())).into()
}
