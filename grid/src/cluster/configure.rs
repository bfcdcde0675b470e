//! Live settings. They are in the control log, so they outlast restarts and reach every joiner.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use filbert_protocol::{Error, MemberId, Result, Setting};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::{Abilities, Cluster, ClusterState, Command, Profile, persisting::HAS_DEFAULT};
use crate::{
    persistence::{Mode, Rules, Stated},
    settings::{self, Layer, Layers, Settings},
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Live {
    /// Counts the changes, so that each is made to the settings that it was checked against.
    version: u64,
    pub(super) cluster: Layer,
    pub(super) members: BTreeMap<MemberId, Layer>,
}

/// Those of a member's settings by which the cluster acts. Every member works them out from the layers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Terms {
    pub(crate) zone: Option<String>,
    pub(crate) lite: bool,
    pub(crate) lease: Duration,
    pub(crate) backups: u32,
    pub(crate) reset_on_loss: bool,
    /// What it states, without the default.
    pub(crate) persistence: Option<Rules>,
    pub(crate) rebalance_delay: Duration,
}

impl Live {
    pub(super) fn layers<'a>(&'a self, member: MemberId, start: &'a Layer) -> Layers<'a> {
        Layers { start, cluster: &self.cluster, member: self.members.get(&member) }
    }
}

impl Terms {
    pub(crate) fn of(layers: Layers<'_>) -> Self {
        let Settings { zone, lite, lease, backups, reset_on_loss, rebalance_delay, .. } = layers.resolve();
        let persistence = layers.state("persistence").then(|| Stated::in_layers(layers).rules(Mode::None));
        Self { zone, lite, lease, backups: backups.most(), reset_on_loss, persistence, rebalance_delay }
    }

    /// Whether it asks in so many words for anything to persist.
    pub(crate) fn persists(&self) -> bool {
        self.persistence.as_ref().is_some_and(|rules| !rules.are_empty())
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        if self.persists() && self.reset_on_loss {
            return Err("`on-partition-loss = reset` would throw away what `persistence` keeps; choose one".into());
        }
        Ok(())
    }
}

impl Profile {
    pub(crate) fn new(address: String, durable: bool, mut settings: Layer) -> Self {
        settings.insert(HAS_DEFAULT.into(), true.to_string());
        let layers = Layers::at_start(&settings);
        Self {
            address,
            plain_address: None,
            durable,
            abilities: Abilities::without(&layers.resolve().withheld),
            terms: Terms::of(layers),
            settings,
        }
    }
}

impl ClusterState {
    pub(crate) fn settings_of(&self, member: MemberId) -> Option<Settings> {
        self.members.get(&member).map(|known| self.live.layers(member, &known.profile.settings).resolve())
    }

    pub(super) fn configure(&mut self, mut live: Live) {
        if Some(live.version) == self.live.version.checked_add(1) {
            live.members.retain(|member, layer| self.members.contains_key(member) && !layer.is_empty());
            self.live = live;
            self.apply_settings();
        }
    }

    pub(super) fn apply_settings(&mut self) {
        let mut has_changed = false;
        for (&id, member) in &mut self.members {
            let terms = Terms::of(self.live.layers(id, &member.profile.settings));
            has_changed |= std::mem::replace(&mut member.profile.terms, terms) != member.profile.terms;
        }
        self.update_persistence();
        if has_changed {
            self.roster_changed();
        }
    }

    /// The live settings after some changes, if they then make sense on every member.
    pub(super) fn changed(
        &self,
        member: Option<MemberId>,
        changes: &[(String, Option<String>)],
    ) -> Result<Live, String> {
        let mut live = Live { version: self.live.version.saturating_add(1), ..self.live.clone() };
        let layer = match member {
            Some(member) if !self.members.contains_key(&member) => return Err(no_such(member)),
            Some(member) => live.members.entry(member).or_default(),
            None => &mut live.cluster,
        };
        changes.iter().try_for_each(|(key, text)| settings::change(layer, (key, text.as_deref()), true))?;
        let mut after = self.clone();
        after.configure(live.clone());
        for (&id, Profile { address, terms, .. }) in after.members.iter().map(|(id, member)| (id, &member.profile)) {
            let checked = after.settings_of(id).iter().try_for_each(Settings::check).and_then(|()| terms.check());
            checked.map_err(|why| format!("at {address}, {why}"))?;
        }
        let sets_a_value = changes.iter().any(|(_, text)| text.is_some());
        let overruled = &after.overruled_settings() - &self.overruled_settings();
        let is_in_vain = |why: &String| changes.iter().any(|(key, _)| why.starts_with(&format!("`{key}=")));
        if let Some(why) = overruled.into_iter().find(is_in_vain).filter(|_| sets_a_value) {
            return Err(why);
        }
        let can_hold = |state: &Self| state.sessions().any(|(_, profile)| profile.can_host(&state.policy()));
        if after.policy().is_empty() && after.members.values().any(|member| member.profile.terms.persists()) {
            return Err("`persistence` needs a member with a data directory, and the feature on every member".into());
        }
        if can_hold(self) && !can_hold(&after) {
            return Err("that would leave no member that can hold partitions".into());
        }
        Ok(live)
    }
}

impl Cluster {
    /// This member's settings as they are now.
    pub(crate) fn settings(&self) -> Arc<Settings> {
        self.settings.borrow().clone()
    }

    pub(crate) fn watch_settings(&self) -> watch::Receiver<Arc<Settings>> {
        self.settings.subscribe()
    }

    pub(super) async fn follow_settings(self: Arc<Self>) {
        let (mut states, mut known) = (self.watch(), None);
        loop {
            let (state, me) = (states.borrow_and_update().clone(), self.me());
            if known
                .as_ref()
                .is_none_or(|(member, roster, live)| (*member, *roster, live) != (me, state.roster, &state.live))
            {
                let mut settings = self.stated_settings(&state);
                let others = state.members.keys().filter(|&&id| id != me);
                others.filter_map(|&id| state.settings_of(id)).for_each(|other| settings.adopt_exemptions(&other));
                let settings = Arc::new(settings);
                self.settings.send_if_modified(|old| std::mem::replace(old, settings) != *old);
                known = Some((me, state.roster, state.live.clone()));
            }
            if states.changed().await.is_err() {
                return;
            }
        }
    }

    fn stated_settings(&self, state: &ClusterState) -> Settings {
        state.live.layers(self.me(), &self.profile.settings).resolve()
    }

    /// Names a member whose exemptions this one follows.
    pub(super) fn exemption_warning(&self, state: &ClusterState) -> Option<String> {
        let stated = self.stated_settings(state);
        let has_more = |other: Settings| {
            let mut adopted = stated.clone();
            adopted.adopt_exemptions(&other);
            adopted != stated
        };
        let mut others = state.members.iter().filter(|&(&id, _)| id != self.me());
        let (id, other) = others.find(|&(&id, _)| state.settings_of(id).is_some_and(has_more))?;
        Some(format!(
            "member {id} at {} has a higher limit or longer lifetime for some names, and this one states none for them \
             and follows it; start both with the same settings",
            other.profile.address
        ))
    }

    pub(super) fn describe_settings(&self, member: Option<MemberId>, key: Option<&str>) -> Result<Vec<Setting>> {
        let state = self.state();
        let (member, start) = match member.filter(|&member| member != self.me()) {
            None => (self.me(), &self.profile.settings),
            Some(id) => (id, &state.members.get(&id).ok_or_else(|| Error::invalid(no_such(id)))?.profile.settings),
        };
        let describe =
            |key: Option<&str>| settings::describe(state.live.layers(member, start), key).map_err(Error::invalid);
        let mut described = describe(key)?;
        for remembered in state.persistence_keys().into_iter().filter(|_| key.is_none()) {
            if let Err(place) = described.binary_search_by(|setting| setting.key.cmp(&remembered)) {
                described.splice(place..place, describe(Some(&remembered))?);
            }
        }
        described.iter_mut().for_each(|setting| state.show_persistence(setting));
        Ok(described)
    }

    pub(super) async fn configure(
        &self,
        member: Option<MemberId>,
        changes: &[(String, Option<String>)],
        is_dry_run: bool,
    ) -> Result<()> {
        self.propose(Command::CatchUp).await.map_err(|error| Error::unavailable(error.to_string()))?;
        let live = self.state().changed(member, changes).map_err(Error::invalid)?;
        if is_dry_run {
            return Ok(());
        }
        self.propose(Command::Configure(live.clone())).await?;
        let layer =
            |live: &Live| member.map_or(Some(&live.cluster), |id| live.members.get(&id)).cloned().unwrap_or_default();
        match self.state().live.clone() {
            now if layer(&now) == layer(&live) => Ok(()),
            now if now.version == live.version => Err(Error::unavailable("another change of the settings came first")),
            _ => Err(Error::outcome_unknown("the change may have been made; see `filbert config list`")),
        }
    }
}

fn no_such(member: MemberId) -> String {
    format!("the cluster has no member {member}")
}
