//! Reads and changes the live settings, and keeps this member's own in step with them.

use std::sync::Arc;

use filbert_core::{
    cluster::{
        ClusterState, Command,
        configure::{Live, no_such},
    },
    settings,
    settings::Settings,
};
use filbert_protocol::{Error, MemberId, Result, Setting};
use tokio::sync::watch;

use super::Cluster;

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
