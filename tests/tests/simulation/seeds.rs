//! Stories that are drawn from seeds, and stories that are kept as text. `cargo simulate` sweeps more seeds.

use anyhow::{Context, Result};
use filbert_tests::sim::{self, Story};

/// The first nine have a theme each.
#[test]
fn the_first_seeds_keep_every_promise() -> Result<()> {
    (0..12).try_for_each(|seed| sim::run(seed).map(drop))
}

#[test]
fn a_seed_replays_exactly_and_so_does_the_text_of_its_story() -> Result<()> {
    for seed in [12, 13] {
        let (story, report) = sim::draw(seed);
        let report = report?;
        assert_eq!(sim::run(seed)?, report);
        assert_eq!(story.to_string().parse::<Story>()?.tell()?, report);
    }
    Ok(())
}

#[test]
#[should_panic(expected = "the checks at the end of the story failed: the history of Key(0)")]
fn a_story_that_does_not_ask_for_the_checks_still_ends_with_them() {
    let mut world = sim::World::started(1, sim::Blueprint::of(1, false)).unwrap();
    world.set_load(false);
    // The workload has no record of this write to its map.
    world.errand(0, async |client| client.map::<u32, u64>("checked").set(&0, &7).await).unwrap().unwrap();
}

/// Each is the file of its name in `stories/`, told with the calls and the timing of so many seeds.
macro_rules! stories {
    ($($name:ident: $seeds:expr;)*) => {$(
        #[test]
        fn $name() -> Result<()> {
            tell(include_str!(concat!("stories/", stringify!($name), ".toml")), $seeds)
        }
    )*};
}

fn tell(text: &str, seeds: u64) -> Result<()> {
    let story: Story = text.parse()?;
    (story.seed..story.seed + seeds).try_for_each(|seed| {
        Story { seed, ..story.clone() }.tell().map(drop).with_context(|| format!("with seed {seed}"))
    })
}

stories! {
    a_new_members_events_do_not_overtake_the_gap: 4;
    a_failed_subscription_leaves_no_events_without_a_gap: 6;
    no_second_cluster_is_founded_beside_a_silent_member: 1;
    own_versions_that_missed_a_purge_are_kept_as_a_conflict: 1;
    recovery_starts_from_a_member_that_remembers_the_cluster: 1;
    a_history_that_is_joined_late_reaches_every_keeper: 2;
    a_leader_that_returns_at_a_new_address_is_not_taken_for_a_clone: 1;
    an_old_log_entry_does_not_make_a_clone_of_the_leader: 1;
    a_keeper_that_knows_no_members_calls_no_write_shared: 1;
    a_version_that_is_set_aside_takes_those_that_it_replaced_with_it: 1;
    a_backup_is_begun_again_when_a_partition_moves: 1;
    a_keeper_that_joins_during_a_purge_takes_part_in_it: 1;
    a_loss_just_before_the_last_member_crashes_is_reported_at_its_return: 4;
    a_full_cluster_that_is_short_of_copies_is_emptied_by_lowering_min_copies: 1;
    a_member_that_leaves_late_is_started_again_before_the_verdict: 1;
    a_restore_brings_back_all_of_a_map_that_evicts: 2;
    a_decision_that_a_failover_undoes_is_not_carried_out: 1;
    a_map_is_not_called_full_while_a_lender_is_out_of_reach: 1;
    a_recovered_copy_does_not_publish_old_events_after_the_gap: 1;
    a_recovery_is_a_gap_for_every_subscriber: 1;
}
