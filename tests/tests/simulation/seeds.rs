//! Stories drawn from seeds. `cargo simulate` sweeps more of them.

use anyhow::Result;
use filbert_tests::sim;

#[test]
fn the_quick_seeds_keep_every_promise() -> Result<()> {
    (19..31).try_for_each(|seed| sim::run(seed).map(drop))
}

#[test]
fn a_seed_replays_exactly() -> Result<()> {
    for seed in [12, 13] {
        assert_eq!(sim::run(seed)?, sim::run(seed)?);
    }
    Ok(())
}

/// Every seed that has ever failed, by what it found.
macro_rules! regressions {
    ($($name:ident: $seeds:expr;)*) => {$(
        #[test]
        fn $name() -> Result<()> {
            $seeds.into_iter().try_for_each(|seed| sim::run(seed).map(drop))
        }
    )*};
}

regressions! {
    a_new_members_events_do_not_overtake_the_gap: [3, 4, 15, 18];
    a_failed_subscription_leaves_no_events_without_a_gap: [0, 51, 66, 78, 85, 90, 117, 123, 152, 157, 161, 175, 194];
    no_second_cluster_is_founded_beside_a_silent_member: [8];
    recovery_starts_from_a_member_that_remembers_the_cluster: [52];
    a_history_that_is_joined_late_reaches_every_keeper: [31];
    a_loss_just_before_the_last_member_crashes_is_reported_at_its_return: [1915];
    a_member_that_leaves_late_is_started_again_before_the_verdict: [203];
}
