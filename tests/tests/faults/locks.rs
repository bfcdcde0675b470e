//! A lock frees when its lease ends, and no sooner, whatever becomes of its holder or its partition.

use std::time::{Duration, Instant};

use filbert::{Client, Config, ErrorKind, Grid, Lock, LockGuard};
use filbert_tests::{
    process::{Cluster, Lab, wait_until},
    proxy::Proxies,
};
use futures_util::{FutureExt, future::join_all};
use tokio::runtime::Runtime;

use crate::{in_time, lab, pinned, runtime, side_by_side};

/// What the documentation of [`Lock`] promises.
const RENEWED_LEASE: Duration = Duration::from_secs(10);
/// Five seconds for a failover, and as many again for a busy machine.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Debug)]
enum Fate {
    DiesWithItsMember,
    GoesSilent,
}

#[test]
fn the_lock_of_a_vanished_holder_frees_after_its_lease() {
    side_by_side([Fate::DiesWithItsMember, Fate::GoesSilent], |lab, fate| match fate {
        Fate::DiesWithItsMember => holder_dies_with_its_member(lab),
        Fate::GoesSilent => holder_goes_silent(lab),
    });
}

fn holder_dies_with_its_member(lab: &Lab) {
    let (cluster, runtime) = (Cluster::start(lab, 2), runtime());
    let config = Config::new().listen("127.0.0.1:0").join(cluster.addresses().split(','));
    let holder = runtime.block_on(Grid::start(config)).unwrap();
    let rival = runtime.block_on(filbert::connect(cluster.addresses())).unwrap();
    for client in [&holder.client(), &rival] {
        let status = || runtime.block_on(client.status()).unwrap();
        wait_until("the cluster to be safe", status, |status| status.safe && status.members.len() == 3);
    }
    // So many that some live on the member that dies.
    let holds = take(&runtime, &holder, [None; 30]);
    drop(holder);
    let successions = in_time(&runtime, "the locks", join_all(holds.into_iter().map(|hold| hold.pass_to(&rival))));
    successions.into_iter().for_each(|succession| succession.assert_final(&runtime, ErrorKind::Closed));
}

fn holder_goes_silent(lab: &Lab) {
    let (cluster, runtime) = (Cluster::start(lab, 3), runtime());
    let proxies = Proxies::new([cluster.members[0].address()]);
    proxies.open(0);
    let holder = pinned(&runtime, &proxies.address(0));
    let rival = runtime.block_on(filbert::connect(cluster.addresses())).unwrap();
    let holds = take(&runtime, &holder, [None; 6]);
    proxies.cut_clients(0);
    let successions = in_time(&runtime, "the locks", join_all(holds.into_iter().map(|hold| hold.pass_to(&rival))));
    proxies.heal();
    successions.into_iter().for_each(|succession| succession.assert_final(&runtime, ErrorKind::NotHolder));
}

#[test]
fn a_lease_that_ends_while_its_partition_moves_frees_the_lock() {
    let (mut cluster, runtime) = (Cluster::start(&lab(), 3), runtime());
    let [holder, rival] = [(); 2].map(|()| runtime.block_on(filbert::connect(cluster.addresses())).unwrap());
    // A lease ends every 20 ms, before, during and after the moves away and back.
    let holds = take(&runtime, &holder, (1..=200).map(|step| Some(Duration::from_millis(20) * step)));
    let passing = runtime.spawn(async move { join_all(holds.into_iter().map(|hold| hold.pass_to(&rival))).await });
    let outcome = cluster.members[0].terminate();
    assert!(outcome.status.success() && outcome.stderr.contains("left the cluster"), "{outcome:#?}");
    cluster.start_missing();
    let successions = in_time(&runtime, "the locks", passing).unwrap();
    successions.into_iter().for_each(|succession| succession.assert_final(&runtime, ErrorKind::NotHolder));
}

struct Hold {
    name: String,
    guard: LockGuard,
    asked: Instant,
    lease: Duration,
}

/// Takes one lock for each lease. `None` is the default, which renews itself.
fn take(runtime: &Runtime, client: &Client, leases: impl IntoIterator<Item = Option<Duration>>) -> Vec<Hold> {
    let take_one = async |(index, lease): (usize, Option<Duration>)| {
        let (name, asked) = (format!("lock-{index}"), Instant::now());
        let lock = lease.into_iter().fold(client.lock(&name), Lock::with_lease);
        let guard = lock.try_lock().await.unwrap().expect("nobody else has asked");
        Hold { name, guard, asked, lease: lease.unwrap_or(RENEWED_LEASE) }
    };
    in_time(runtime, "free locks", join_all(leases.into_iter().enumerate().map(take_one)))
}

impl Hold {
    /// Waits in line behind this hold, which must not be renewed from now on.
    async fn pass_to(self, rival: &Client) -> Succession {
        let Self { name, guard: old, asked, lease } = self;
        let lock = rival.lock(&name);
        let new = lock.try_lock_for(lease + GRACE).await.unwrap().unwrap_or_else(|| panic!("{name} did not free"));
        assert!(asked.elapsed() >= lease.mul_f64(0.95), "{name} freed after {:?} of {lease:?}", asked.elapsed());
        assert!(old.lost().now_or_never().is_some(), "{name} has two holders that both believe in it");
        assert!(new.token() > old.token(), "{name} went from token {} to {}", old.token(), new.token());
        Succession { lock, old, new }
    }
}

struct Succession {
    lock: Lock,
    old: LockGuard,
    new: LockGuard,
}

impl Succession {
    /// The old holder's unlock fails in this way, and takes nothing from the new one.
    fn assert_final(self, runtime: &Runtime, failure: ErrorKind) {
        assert_eq!(runtime.block_on(self.old.unlock()).map_err(|error| error.kind()), Err(failure));
        assert_eq!(runtime.block_on(self.lock.holder()).unwrap(), Some(self.new.token()));
        runtime.block_on(self.new.unlock()).unwrap();
    }
}
