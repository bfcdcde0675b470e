//! Kills, pauses and splits the members of a real cluster in turn, under callers that keep a tally or run transactions.

use std::{thread::sleep, time::Duration};

use anyhow::{Context, Result, ensure};
use filbert::Client;
use tokio::runtime::Runtime;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{Cluster, Lab, Member, wait_until};
use crate::{
    check::{Appends, Bank, Tally},
    proxy::Proxies,
};

const CALLERS: u32 = 64;
/// They all use the same few keys.
const TRANSACTING_CALLERS: u32 = 8;
const CLIENTS: u32 = 4;
/// Between two rounds of one caller, so that the members have time left to recover in.
const PAUSE: Duration = Duration::from_millis(20);

impl Cluster {
    /// Three members that have not started, and reach each other only through proxies that are not open.
    pub fn behind_proxies(lab: &Lab) -> (Self, Proxies) {
        let mut members = Vec::from_iter((0..3).map(|_| Member::new(lab)));
        let proxies = Proxies::new(members.iter().map(Member::address));
        for (index, member) in members.iter_mut().enumerate() {
            member.flags = vec!["--advertise".into(), proxies.address(index), "--join".into(), proxies.addresses()];
        }
        (Self { members }, proxies)
    }

    /// A safe cluster of three that can be split.
    pub fn splittable(lab: &Lab) -> (Self, Proxies) {
        let (mut cluster, proxies) = Self::behind_proxies(lab);
        (0..3).for_each(|member| proxies.open(member));
        cluster.start_missing();
        (cluster, proxies)
    }
}

/// Strikes with so many faults, and returns the tally. It fails if a caller was given an error, or a total is wrong.
pub fn storm(lab: &Lab, faults: usize) -> Result<Tally> {
    let tally = Tally::default();
    let shared = tally.clone();
    let round = move |client: Client, caller| {
        let tally = shared.clone();
        async move { tally.round(&client, caller).await }
    };
    let check_errors = || {
        let failures = tally.failures();
        ensure!(failures.is_empty(), "{} errors reached callers: {:?}", failures.len(), failures[0]);
        Ok(())
    };
    strike(lab, faults, CALLERS, round, check_errors, async |client| tally.check(&client).await)?;
    Ok(tally)
}

/// The same under transactions. It fails if the bank's books are wrong, or the appends are not serializable.
pub fn storm_on_transactions(lab: &Lab, faults: usize) -> Result<Bank> {
    let (bank, appends) = (Bank::default(), Appends::default());
    let shared = (bank.clone(), appends.clone());
    let round = move |client: Client, _| {
        let (bank, appends) = shared.clone();
        async move {
            let mut rng = fastrand::Rng::new();
            bank.step(&client, &mut rng).await;
            appends.step(&client, &mut rng).await;
        }
    };
    let check = async |client| bank.check(&client).await.and(appends.check(&client).await);
    strike(lab, faults, TRANSACTING_CALLERS, round, || Ok(()), check)?;
    Ok(bank)
}

fn strike<F: Future<Output = ()> + Send + 'static>(
    lab: &Lab,
    faults: usize,
    caller_count: u32,
    round: impl Fn(Client, u32) -> F + Clone + Send + 'static,
    check_errors: impl Fn() -> Result<()>,
    check_totals: impl AsyncFnOnce(Client) -> Result<()>,
) -> Result<()> {
    let (mut cluster, proxies) = Cluster::splittable(lab);
    let runtime = Runtime::new()?;
    let clients = (0..CLIENTS).map(|_| runtime.block_on(filbert::connect(proxies.addresses())));
    let clients = clients.collect::<Result<Vec<_>, _>>()?;
    let (stop, callers) = (CancellationToken::new(), TaskTracker::new());
    for (caller, client) in (0..caller_count).zip(clients.iter().cloned().cycle()) {
        let (round, stop) = (round.clone(), stop.clone());
        let call = async move {
            while !stop.is_cancelled() {
                round(client.clone(), caller).await;
                tokio::time::sleep(PAUSE).await;
            }
        };
        callers.spawn_on(call, runtime.handle());
    }

    for fault in 0..faults {
        // Three kinds of fault and two roles, so six in a row have every pair.
        let victim = (cluster.leader() + fault % 2) % 3;
        let id = cluster.members[victim].status().member;
        match fault % 3 {
            0 => cluster.members[victim].kill(),
            1 => cluster.members[victim].process().pause(),
            _ => proxies.isolate(victim),
        }
        let other = &cluster.members[(victim + 1) % 3];
        wait_until("the failover", || other.status(), |it| it.connected && it.members.iter().all(|it| it.id != id));
        sleep(Duration::from_millis(fastrand::u64(..500)));
        if fault % 3 == 1 {
            cluster.members[victim].process().resume();
        }
        proxies.heal();
        cluster.start_missing();
        check_errors().with_context(|| format!("after fault {fault}"))?;
    }

    stop.cancel();
    callers.close();
    runtime.block_on(callers.wait());
    check_errors()?;
    runtime.block_on(check_totals(clients[0].clone()))
}
