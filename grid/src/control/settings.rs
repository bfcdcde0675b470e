//! The settings that are in force on this member.
//!
//! Live settings are in the cluster's state, so they outlast restarts and reach every member that joins. This
//! module lays them over the member's start settings whenever the state changes, and describes the result.

use std::sync::{Arc, atomic::Ordering::Release};

use filbert_core::{
    cluster::{ClusterState, configure::no_such_member},
    settings::{self, Settings},
};
use filbert_protocol::{Error, MemberId, Result, Setting, wire::CacheConfig};

use super::context::Context;

/// Keeps this member's settings in step with the state.
pub(super) async fn follow(context: Arc<Context>) {
    let mut states = context.state.subscribe();
    let mut resolved_from = None;
    loop {
        let state = states.borrow_and_update().clone();
        let inputs = Some((context.me(), state.roster, state.live.clone(), state.caches.clone()));
        if inputs != resolved_from {
            let settings = Arc::new(resolve(&context, &state));
            context.has_stores.store(settings.has_stores(), Release);
            context.settings.send_if_modified(|old| std::mem::replace(old, settings) != *old);
            resolved_from = inputs;
        }
        if states.changed().await.is_err() {
            return;
        }
    }
}

pub(super) fn resolve(context: &Context, state: &ClusterState) -> Settings {
    let mut settings = stated(context, state);
    let others = state.members.keys().filter(|&&id| id != context.me());
    others.filter_map(|&id| state.settings_of(id)).for_each(|other| settings.adopt_exemptions(&other));
    for config in state.caches.values().filter_map(|config| CacheConfig::from_data(config).ok()) {
        settings.limit_cache(&config.map, config.eviction, state.data_members());
    }
    settings
}

/// This member's settings, without the exemptions that it adopts from other members.
fn stated(context: &Context, state: &ClusterState) -> Settings {
    state.live.layers(context.me(), &context.profile.settings).resolve()
}

/// A warning that names a member whose exemptions this member has adopted.
pub(super) fn exemption_warning(context: &Context, state: &ClusterState) -> Option<String> {
    let stated = stated(context, state);
    let has_more = |other: Settings| {
        let mut adopted = stated.clone();
        adopted.adopt_exemptions(&other);
        adopted != stated
    };
    let mut others = state.members.iter().filter(|&(&id, _)| id != context.me());
    let (id, other) = others.find(|&(&id, _)| state.settings_of(id).is_some_and(has_more))?;
    Some(format!(
        "member {id} at {} has a higher limit or longer lifetime for some names, and this one states none for them \
         and follows it; start both with the same settings",
        other.profile.address
    ))
}

/// The value and source of one setting or of all, on this member or another.
pub(super) fn describe(context: &Context, member: Option<MemberId>, key: Option<&str>) -> Result<Vec<Setting>> {
    let state = context.state();
    let member = member.unwrap_or(context.me());
    let profile = match state.members.get(&member) {
        _ if member == context.me() => &context.profile,
        Some(known) => &known.profile,
        None => return Err(Error::invalid(no_such_member(member))),
    };
    let describe = |key: Option<&str>| {
        settings::describe(state.live.layers(member, &profile.settings), key).map_err(Error::invalid)
    };
    let mut described = describe(key)?;
    for remembered in state.persistence_keys().into_iter().filter(|_| key.is_none()) {
        if let Err(place) = described.binary_search_by(|setting| setting.key.cmp(&remembered)) {
            described.splice(place..place, describe(Some(&remembered))?);
        }
    }
    described.iter_mut().for_each(|setting| state.show_persistence(setting));
    Ok(described)
}
