//! Live settings, and how a change to them is checked.
//!
//! They are in the cluster's state, so they outlast restarts and reach every member that joins.

use std::{collections::BTreeMap, time::Duration};

use filbert_protocol::MemberId;
use serde::{Deserialize, Serialize};

use super::{ClusterState, Profile, SessionId, persisting::HAS_DEFAULT};
use crate::{
    features::Capabilities,
    settings::{
        self, Layer, Layers, Settings,
        persistence::{Mode, Rules, Stated},
    },
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Live {
    /// Counts the changes, so that each is made to the settings that it was checked against.
    pub version: u64,
    pub cluster: Layer,
    pub members: BTreeMap<MemberId, Layer>,
}

/// The settings of one member that the rest of the cluster acts on. Every member works them out from the layers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemberConfig {
    pub zone: Option<String>,
    pub lite: bool,
    pub lease: Duration,
    pub backups: u32,
    pub(crate) reset_on_loss: bool,
    /// The rules that the member states, without the default.
    pub persistence: Option<Rules>,
    pub rebalance_delay: Duration,
}

impl Live {
    pub fn layers<'a>(&'a self, member: MemberId, start: &'a Layer) -> Layers<'a> {
        Layers { start, cluster: &self.cluster, member: self.members.get(&member) }
    }
}

impl MemberConfig {
    pub fn of(layers: Layers<'_>) -> Self {
        let Settings { zone, lite, witness, lease, backups, reset_on_loss, rebalance_delay, .. } = layers.resolve();
        let persistence = layers.state("persistence").then(|| Stated::in_layers(layers).rules(Mode::None));
        Self {
            zone,
            lite: lite || witness,
            lease,
            backups: backups.most(),
            reset_on_loss,
            persistence,
            rebalance_delay,
        }
    }

    /// Whether the member explicitly asks for anything to persist.
    pub fn persists(&self) -> bool {
        self.persistence.as_ref().is_some_and(|rules| !rules.are_empty())
    }

    pub fn check(&self) -> Result<(), String> {
        if self.persists() && self.reset_on_loss {
            return Err("`on-partition-loss = reset` would throw away what `persistence` keeps; choose one".into());
        }
        Ok(())
    }
}

impl Profile {
    pub fn new(address: String, durable: bool, mut settings: Layer) -> Self {
        settings.insert(HAS_DEFAULT.into(), true.to_string());
        let layers = Layers::at_start(&settings);
        Self {
            address,
            plain_address: None,
            durable,
            capabilities: Capabilities::without(&layers.resolve().withheld),
            config: MemberConfig::of(layers),
            settings,
        }
    }

    pub fn name(&self) -> Option<&str> {
        self.settings.get("name").map(String::as_str).filter(|name| !name.is_empty())
    }

    pub fn is_witness(&self) -> bool {
        self.config.lite && self.settings.contains_key("witness") && Layers::at_start(&self.settings).resolve().witness
    }

    pub fn may_vote(&self) -> bool {
        !self.settings.contains_key("voter") || Layers::at_start(&self.settings).resolve().voter
    }
}

impl ClusterState {
    pub fn settings_of(&self, member: MemberId) -> Option<Settings> {
        self.members.get(&member).map(|known| self.live.layers(member, &known.profile.settings).resolve())
    }

    pub fn configure(&mut self, mut live: Live) {
        if Some(live.version) == self.live.version.checked_add(1) {
            live.members.retain(|member, layer| self.members.contains_key(member) && !layer.is_empty());
            self.live = live;
            self.apply_settings();
        }
    }

    /// It lasts as long as the session, since the next one comes with its own profile.
    pub(super) fn stretch(&mut self, session: SessionId, lease: Duration) {
        let lease = lease.min(Duration::from_secs(300));
        if self.is_live(session)
            && let Some(member) = self.members.get_mut(&session.member).filter(|it| it.profile.config.lease < lease)
        {
            let profile = &mut member.profile;
            profile.settings.insert("session.lease".into(), format!("{}ms", lease.as_millis() + 1));
            profile.config.lease = Layers::at_start(&profile.settings).resolve().lease;
        }
    }

    pub(super) fn apply_settings(&mut self) {
        let mut has_changed = false;
        for (&id, member) in &mut self.members {
            let config = MemberConfig::of(self.live.layers(id, &member.profile.settings));
            has_changed |= std::mem::replace(&mut member.profile.config, config) != member.profile.config;
        }
        self.update_persistence();
        if has_changed {
            self.roster_changed();
        }
    }

    /// The live settings after some changes, if they then make sense on every member.
    pub fn changed(&self, member: Option<MemberId>, changes: &[(String, Option<String>)]) -> Result<Live, String> {
        let mut live = Live { version: self.live.version.saturating_add(1), ..self.live.clone() };
        let layer = match member {
            Some(member) if !self.members.contains_key(&member) => return Err(no_such_member(member)),
            Some(member) => live.members.entry(member).or_default(),
            None => &mut live.cluster,
        };
        changes.iter().try_for_each(|(key, text)| settings::change(layer, key, text.as_deref(), true))?;
        let mut after = self.clone();
        after.configure(live.clone());
        for (&id, Profile { address, config, .. }) in after.members.iter().map(|(id, member)| (id, &member.profile)) {
            let checked = after.settings_of(id).iter().try_for_each(Settings::check).and_then(|()| config.check());
            checked.map_err(|why| format!("at {address}, {why}"))?;
        }
        let sets_a_value = changes.iter().any(|(_, text)| text.is_some());
        let overruled_before = self.overruled_settings();
        for (warning, key) in after.overruled_settings() {
            let is_changed = changes.iter().any(|(changed, _)| *changed == key);
            if sets_a_value && is_changed && !overruled_before.contains_key(&warning) {
                return Err(warning);
            }
        }
        let can_hold = |state: &Self| state.sessions().any(|(_, profile)| profile.can_host(&state.policy()));
        if after.policy().is_empty() && after.members.values().any(|member| member.profile.config.persists()) {
            return Err("`persistence` needs a member with a data directory".into());
        }
        if can_hold(self) && !can_hold(&after) {
            return Err("that would leave no member that can hold partitions".into());
        }
        Ok(live)
    }
}

pub fn no_such_member(member: MemberId) -> String {
    format!("the cluster has no member {member}")
}
