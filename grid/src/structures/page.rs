//! A page of a backup: some effects, which only members can read.

use std::time::Duration;

use filbert_protocol::{Data, Reply};

use super::{Effect, Plan};
use crate::codec;

pub(crate) fn encode(effects: Vec<Effect>) -> Data {
    codec::seal(&effects)
}

/// The first page of a partition replaces what is there, so a restore can begin it again.
pub(super) fn plan_restore(page: Option<&Data>, is_first: bool, age: Duration) -> Plan<Effect> {
    match page.map(codec::unseal::<Vec<Effect>>).transpose() {
        Ok(effects) => {
            let effects = effects.into_iter().flatten().map(|effect| effect.aged(age));
            Plan::write(Reply::Done, is_first.then_some(Effect::Wipe).into_iter().chain(effects))
        }
        Err(error) => Plan::fail(error),
    }
}
