//! How the cluster decides what persists.
//!
//! What stops persisting is removed from every disk, so the cluster remembers its rules. Start flags and the
//! default only add to them. Only a live setting for the whole cluster weakens them.

use std::collections::{BTreeMap, BTreeSet};

use filbert_protocol::{Setting, Source};

use super::{ClusterState, Profile, SessionId};
use crate::settings::{
    Layers,
    persistence::{KEY, Mode, Policy, Stated, key_for, pattern_in},
};

/// Every member adds this to the start settings that it puts in the control log. A log of format 1 lacks it, and
/// must be replayed to the state that it had: with no default, and with the stated rules replacing the earlier ones.
pub(super) const HAS_DEFAULT: &str = "persistence.has-default";

impl ClusterState {
    pub fn policy(&self) -> Policy {
        let mut policy = Policy::of(self.persistence.iter().filter(|_| !self.withholds_persistence()));
        let is_asked_for = self.profiles().any(|profile| profile.durable && profile.config.persists());
        policy.needs_disks = !policy.is_empty() && (is_asked_for || policy.strongest() == Mode::Sync);
        policy
    }

    pub fn has_disk(&self, session: SessionId) -> bool {
        self.members.get(&session.member).is_some_and(|member| member.profile.durable)
    }

    /// Takes in a change of members or of settings.
    pub(super) fn update_persistence(&mut self) {
        let stated = Vec::from_iter(self.stated_persistence().map(|(_, stated)| stated));
        if !self.profiles().any(|profile| profile.settings.contains_key(HAS_DEFAULT)) {
            if !stated.is_empty() {
                self.persistence = stated.iter().map(|stated| stated.rules(Mode::None)).collect();
            }
            return;
        }
        let live = Stated::in_layers(Layers::at_start(&self.live.cluster));
        let mut kept = BTreeSet::new();
        for rules in &self.persistence {
            live.laid_over(rules.clone()).add_to(&mut kept);
        }
        let default = self.default_mode(&stated);
        if stated.is_empty() {
            Stated::default().rules(default).add_to(&mut kept);
        }
        for stated in &stated {
            stated.rules(default).add_to(&mut kept);
        }
        self.persistence = kept;
    }

    /// The mode for the names that a member's settings do not cover.
    fn default_mode(&self, stated: &[Stated]) -> Mode {
        let is_stated = stated.iter().any(|stated| stated.default.is_some());
        let is_a_cache = self.profiles().any(|profile| profile.config.reset_on_loss);
        let has_a_disk = self.profiles().any(|profile| profile.durable && !profile.config.lite);
        if has_a_disk && !is_stated && !is_a_cache { Mode::Async } else { Mode::None }
    }

    /// What each member with a data directory states about persistence, including the absent members.
    fn stated_persistence(&self) -> impl Iterator<Item = (&Profile, Stated)> {
        let durable = self.members.iter().filter(|(_, member)| member.profile.durable);
        durable
            .map(|(&id, member)| (&member.profile, Stated::in_layers(self.live.layers(id, &member.profile.settings))))
            .filter(|(_, stated)| !stated.is_empty())
    }

    fn profiles(&self) -> impl Iterator<Item = &Profile> {
        self.members.values().map(|member| &member.profile)
    }

    /// The stated settings that are not obeyed, because data would be less safe. Each is a warning, with its key.
    pub fn overruled_settings(&self) -> BTreeMap<String, String> {
        let policy = self.policy();
        let mut overruled = BTreeMap::new();
        for (_, stated) in self.stated_persistence() {
            for (pattern, asked) in stated.each() {
                let key = key_for(pattern);
                let kept = policy.mode_for(pattern);
                if asked < kept {
                    let warning = format!(
                        "`{key}={asked}` is not in force, since the cluster has `{kept}`; \
                         only `filbert config set '{key}' {asked}` weakens that"
                    );
                    overruled.insert(warning, key);
                }
            }
        }
        if !policy.is_empty() && self.profiles().any(|profile| profile.config.reset_on_loss) {
            let warning = format!(
                "`on-partition-loss=reset` would throw away what persists; it needs `filbert config set {KEY} none`"
            );
            overruled.insert(warning, "on-partition-loss".into());
        }
        overruled
    }

    /// The keys of the patterns that the cluster remembers. They need not be in any layer any more.
    pub fn persistence_keys(&self) -> BTreeSet<String> {
        self.persistence.iter().flat_map(|rules| rules.patterns.keys()).map(|pattern| key_for(Some(pattern))).collect()
    }

    /// Corrects what one member's layers say of `persistence` to what the cluster does.
    pub fn show_persistence(&self, setting: &mut Setting) {
        let Some(pattern) = pattern_in(&setting.key) else { return };
        let mode = self.policy().mode_for(pattern);
        if !self.members.is_empty() && setting.value != mode.to_string() {
            let lacks_a_disk = mode == Mode::None && !self.profiles().any(|profile| profile.durable);
            setting.source = if lacks_a_disk { Source::Default } else { Source::Cluster };
            setting.value = mode.to_string();
            setting.pattern = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use filbert_protocol::MemberId;

    use super::*;
    use crate::{
        cluster::{Command, state::tests::started_with},
        settings::persistence::Mode::{Async, None as Off, Sync},
    };

    const CARTS: (&str, &str) = ("structure.carts.persistence", "sync");
    const ORDERS: (&str, &str) = ("structure.orders*.persistence", "sync");
    const NONE: (&str, &str) = ("persistence", "none");

    fn started(flags: &[(&str, &str)]) -> ClusterState {
        let mut state = ClusterState::default();
        state.start(1, 1, started_with(1, flags));
        state
    }

    fn restart(state: &mut ClusterState, flags: &[(&str, &str)]) {
        state.expire(&[1]);
        state.start(1, state.revision.0, started_with(1, flags));
    }

    fn configure(state: &mut ClusterState, key: &str, value: Option<&str>) {
        let live = state.changed(None, &[(key.into(), value.map(String::from))]).unwrap();
        state.apply(Command::Configure(live), 1);
    }

    fn modes(state: &ClusterState) -> [Mode; 3] {
        ["carts", "orders-1", "other"].map(|name| state.policy().mode_of(name))
    }

    #[test]
    fn a_directory_persists_by_default_unless_it_is_for_a_cache() {
        assert_eq!(modes(&started(&[])), [Async; 3]);
        assert_eq!(modes(&started(&[CARTS, ("structure.other.persistence", "none")])), [Sync, Async, Off]);
        assert_eq!(modes(&started(&[("on-partition-loss", "reset")])), [Off; 3]);
        let mut cache = started(&[NONE]);
        cache.start(2, 1, started_with(2, &[]));
        assert_eq!(modes(&cache), [Off; 3]);
    }

    #[test]
    fn no_start_weakens_persistence_and_a_weaker_flag_is_reported() {
        let mut state = started(&[NONE, CARTS, ORDERS]);
        let policy = state.policy().id();
        restart(&mut state, &[NONE, CARTS]);
        assert!(state.policy().id() == policy && state.overruled_settings().is_empty());
        restart(&mut state, &[NONE, ("structure.carts.persistence", "none")]);
        assert_eq!(modes(&state), [Sync, Sync, Off]);
        assert!(
            state.overruled_settings().keys().next().unwrap().contains("config set 'structure.carts.persistence' none")
        );
        restart(&mut state, &[]);
        assert_eq!(modes(&state), [Sync, Sync, Async]);
    }

    #[test]
    fn nor_does_an_unset_or_the_removal_of_the_member_that_asked() {
        let mut state = started(&[NONE]);
        state.start(2, 1, started_with(2, &[CARTS]));
        configure(&mut state, ORDERS.0, Some("sync"));
        configure(&mut state, ORDERS.0, None);
        state.expire(&[2]);
        state.apply(Command::Retire(MemberId(2)), 1);
        assert_eq!(modes(&state), [Sync, Sync, Off]);
        assert_eq!(Vec::from_iter(state.persistence_keys()), [CARTS.0, ORDERS.0]);
    }

    #[test]
    fn a_live_value_for_the_cluster_weakens_it_and_one_for_a_member_is_refused() {
        let mut state = started(&[CARTS, ORDERS]);
        let for_one = state.changed(Some(MemberId(1)), &[(CARTS.0.into(), Some("none".into()))]);
        assert!(for_one.unwrap_err().contains("is not in force"));
        configure(&mut state, CARTS.0, Some("none"));
        configure(&mut state, KEY, Some("none"));
        restart(&mut state, &[CARTS]);
        assert_eq!(modes(&state), [Off, Sync, Off]);
        configure(&mut state, KEY, None);
        assert_eq!(modes(&state), [Off, Sync, Async]);
    }

    #[test]
    fn a_log_of_format_1_is_replayed_as_it_was_written() {
        let old = |flags| {
            let mut profile = started_with(1, flags);
            profile.settings.remove(HAS_DEFAULT);
            profile
        };
        let mut state = ClusterState::default();
        state.start(1, 1, old(&[CARTS, ORDERS]));
        state.expire(&[1]);
        state.start(1, 2, old(&[CARTS]));
        assert_eq!(modes(&state), [Sync, Off, Off]);
        restart(&mut state, &[]);
        assert_eq!(modes(&state), [Sync, Async, Async]);
    }

    #[test]
    fn members_without_a_directory_hold_partitions_and_each_partition_keeps_a_copy_on_disk() {
        for backups in ["0", "1"] {
            let profile = |member| Profile { durable: member == 1, ..started_with(member, &[("backups", backups)]) };
            let mut state = ClusterState::default();
            for member in 1..=4 {
                state.start(member, 1, profile(member));
                state.settle();
            }
            for member in 1..=4 {
                let led = state.table.iter().filter(|row| row.target[0] == state.id(member)).count();
                assert!(led > 60, "member {member} leads {led}");
            }
            assert!(state.table.iter().all(|row| row.is_settled() && row.target.contains(&state.id(1))));
            assert!(crate::cluster::placement::place(&state).iter().eq(state.table.iter().map(|row| &row.target)));
        }
    }
}
