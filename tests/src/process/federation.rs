//! Three sites, each with its own table in PostgreSQL that only SQL writes, are split, edited on all sides and healed.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use filbert::{Dispute, Result};
use futures_util::TryStreamExt;
use serde::Serialize;
use serde_json::Value;

use super::{Cluster, DEADLINE, Lab, Member, Postgres, wait_until, with_client};
use crate::proxy::Proxies;

const SITES: [&str; 3] = ["toolik", "abisko", "zackenberg"];
const COLUMNS: &str = "(doi text PRIMARY KEY, metadata jsonb NOT NULL, views integer NOT NULL DEFAULT 0)";

/// What [`split_and_heal_tables`] measured.
#[derive(Debug, Serialize)]
pub struct Federation {
    /// `COPY` of one table to a file, in seconds.
    pub copy_out: f64,
    /// `COPY` of that file into a table like it.
    pub copy_in: f64,
    /// From the start of the first member until it had every row as a record.
    pub adoption: f64,
    /// From the end of the split until all had converged.
    pub heal: f64,
    /// How many ids were written during the split.
    pub edited: u64,
    /// How many writes lost, and were kept.
    pub conflicts: u64,
    /// How many records were put to heal others.
    pub puts: u64,
}

/// Each table has `rows` records of a kilobyte, and each kind of edit is made to a hundredth of them.
///
/// # Panics
/// If the tables end unequal, or a write is lost.
pub fn split_and_heal_tables(lab: &Lab, rows: u64) -> Federation {
    let postgres = Postgres::new();
    for site in SITES {
        postgres.sql("postgres", &format!("CREATE DATABASE {site}"));
        postgres.sql(site, &format!("CREATE TABLE datasets {COLUMNS}; {}", insert(0, rows)));
    }
    postgres.sql("postgres", "CHECKPOINT");
    let file = postgres.path("copy");
    let copy_out = timed(|| postgres.sql(SITES[0], &format!("COPY datasets TO '{file}'")));
    let copy_in = timed(|| postgres.sql("postgres", &format!("CREATE TABLE copy {COLUMNS}; COPY copy FROM '{file}'")));
    postgres.sql("postgres", "CHECKPOINT");

    let mut cluster = Cluster { members: SITES.map(|_| Member::new(lab)).into() };
    let proxies = Proxies::new(cluster.members.iter().map(Member::address));
    for (index, (member, site)) in cluster.members.iter_mut().zip(SITES).enumerate() {
        let store = format!("datasets={}?id=doi&record=metadata", postgres.url(site));
        let flags =
            ["--name", site, "--advertise", &proxies.address(index), "--store", &store, "--join", &proxies.address(0)];
        member.flags = flags.map(String::from).into();
        proxies.open(index);
    }
    let adoption = timed(|| {
        cluster.members[0].start();
        wait_until("the adoption", || cluster.members[0].catalog_status("datasets"), |it| it.records == rows)
    });
    cluster.start_missing();
    assert!(
        cluster.wait_converged("datasets").iter().all(|it| (it.records, it.heal_puts, it.conflicts) == (rows, 0, 0))
    );

    (0..SITES.len()).for_each(|site| proxies.isolate(site));
    let step = rows / 100;
    let among = |group: u64| format!("(metadata->>'n')::int / {step} = {group}");
    for (site, index) in SITES.into_iter().zip(0..) {
        let edit = format!(r#"UPDATE datasets SET metadata = metadata || '{{"editor": "{site}"}}' WHERE"#);
        // Group 0 is edited everywhere, and group 1 is deleted at one site and edited at the others.
        let contested = if index == 0 { "DELETE FROM datasets WHERE" } else { &edit };
        let statements = [
            format!("{edit} {}", among(0)),
            format!("{contested} {}", among(1)),
            format!("{edit} {}", among(2 + index)),
            format!("DELETE FROM datasets WHERE {}", among(5 + index)),
            insert(rows + index * step, step),
        ];
        postgres.sql(site, &statements.join("; "));
    }
    for member in &cluster.members {
        wait_until("the edits to be taken", || member.catalog_status("datasets"), |it| it.unshared >= 5 * step);
        wait_until("the split to be noticed", || member.status(), |it| !it.connected);
    }
    let mut statuses = Vec::new();
    let heal = timed(|| {
        proxies.heal();
        for member in &cluster.members {
            wait_until("one cluster", || member.status(), |it| it.connected && it.members.len() == SITES.len());
        }
        statuses = cluster.wait_converged("datasets");
    });

    let digest = "SELECT count(*), md5(string_agg(doi || md5(metadata::text), '' ORDER BY doi)) FROM datasets";
    let digests = BTreeSet::from_iter(SITES.map(|site| postgres.sql(site, digest)));
    assert!(digests.len() == 1 && digests.iter().all(|it| it.starts_with(&format!("{rows}|"))), "{digests:?}");
    for (site, index) in SITES.into_iter().zip(0..) {
        let count = |condition| postgres.sql(SITES[0], &format!("SELECT count(*) FROM datasets WHERE {condition}"));
        assert_eq!(count(format!("{} AND metadata->>'editor' = '{site}'", among(2 + index))), step.to_string());
        assert_eq!(count(among(5 + index)), "0");
    }
    cluster.members.iter().for_each(|member| with_client(&member.address(), async |it| check_losers(it, step).await));
    let puts = statuses.iter().map(|status| status.heal_puts).sum();
    Federation { copy_out, copy_in, adoption, heal, edited: 11 * step, conflicts: statuses[0].conflicts, puts }
}

/// Every contested id must have a side from each site.
async fn check_losers(client: filbert::Client, step: u64) -> Result<()> {
    let catalog = client.catalog::<Value>("datasets");
    catalog.converged(DEADLINE).await?;
    let disputes: Vec<_> = catalog.disputes("").try_collect().await?;
    assert_eq!(disputes.len() as u64, 2 * step);
    for Dispute { current, losers, .. } in disputes {
        let sides = losers.iter().map(|it| (&it.site, &it.record)).chain([(&current.site, &current.record)]);
        let is_its_own = |(site, record): &(&Option<String>, &Option<Value>)| {
            record.as_ref().map_or(Some(SITES[0]), |record| record["editor"].as_str()) == site.as_deref()
        };
        assert_eq!(
            BTreeSet::from_iter(sides.filter(is_its_own).map(|(site, _)| site)).len(),
            3,
            "{current:?} {losers:?}"
        );
    }
    Ok(())
}

fn insert(first: u64, count: u64) -> String {
    format!(
        "INSERT INTO datasets (doi, metadata) SELECT 'doi:10.5555/' || md5(n::text),
             jsonb_build_object('n', n, 'title', 'Soil cores ' || n, 'abstract', repeat(md5(n::text), 29))
         FROM generate_series({first}, {}) n",
        first + count - 1
    )
}

fn timed<T>(work: impl FnOnce() -> T) -> f64 {
    let began = Instant::now();
    work();
    Duration::as_secs_f64(&began.elapsed())
}
