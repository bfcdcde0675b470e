//! `filbert bench`. These check what it reports, and not how fast anything is.

use filbert::Options;
use filbert_node::bench::{KeyText, Load, Operation, Workload};
use filbert_tests::process::{DEADLINE, Member, wait_until};
use serde_json::Value;

use crate::lab;

#[test]
fn each_workload_runs_and_reports() {
    let member = Member::alone(&lab());
    let bench = |more: &str| {
        let args = format!("bench --keys 100 --in-flight 4 --warm-up 0s --duration 200ms {more}");
        member.run(&Vec::from_iter(args.split(' ')))
    };
    for workload in ["get", "put", "mix --distribution zipfian --batch 10", "lock", "topic --subscribers 2"] {
        let report: Value = bench(&format!("{workload} --json")).json();
        assert!(report["operations"].as_u64() > Some(0), "{workload}: {report}");
        assert!(report["p50_us"].as_f64() <= report["max_us"].as_f64() && report["p50_us"].as_f64() > Some(0.0));
    }
    let paced: Value = bench("get --rate 100 --json").json();
    let offered = 1.0 + 100.0 * paced["seconds"].as_f64().unwrap();
    assert!((1.0..=offered).contains(&paced["operations"].as_f64().unwrap()), "{paced}");
    assert!(bench("get").success().starts_with("get: 100 uniform keys, 100 B values, 4 in flight, as `filbert-bench-"));
    bench("get --value-bytes 1").fails_with("--value-bytes");
}

#[tokio::test]
async fn a_wrong_or_missing_value_ends_the_run() -> anyhow::Result<()> {
    let member = Member::alone(&lab());
    let load = Load::connect(&Options::new(), &member.address(), "m").await?;
    let workload = Workload { operation: Operation::Get, keys: 2, ..Workload::DEFAULT };
    load.fill(&workload).await?;
    let map = filbert::connect(member.address()).await?.map::<String, Vec<u8>>("m");
    map.set(&*KeyText::of(1), &map.get(&*KeyText::of(0)).await?.unwrap()).await?;
    let failure = async || load.run(&workload, DEADLINE).await.unwrap_err().to_string();
    assert_eq!(failure().await, "`key:000000000001` has a value that was never stored");
    load.clear().await?;
    assert!(failure().await.ends_with("was stored, and now has no value"));
    Ok(())
}

#[test]
fn an_interrupted_run_leaves_nothing_behind() {
    let lab = lab();
    let member = Member::alone(&lab);
    let mut bench = lab.spawn(&["--connect", &member.address(), "bench", "put", "--keys", "1000", "--duration", "1h"]);
    let line = bench.wait_for_line("put: ");
    let size = || member.run(&["map", "size", line.split('`').nth(1).unwrap()]).success();
    wait_until("the map to fill", size, |size| size == "1000\n");
    bench.interrupt();
    assert_eq!((bench.finish().stderr.as_str(), size().as_str()), ("error: stopped by SIGINT\n", "0\n"));
}
