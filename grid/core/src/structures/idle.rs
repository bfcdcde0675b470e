//! Gives map entries a fresh idle period, for a copy that may have missed some of their reads.

use filbert_protocol::{FencingToken, Moment};

use super::{Effect, Structures, map};

impl Structures {
    /// Touches every entry that has a max-idle time, as a read with this token would.
    pub(crate) fn restart_idle_timers(&mut self, token: FencingToken, now: Moment) {
        let mut touches = Vec::new();
        for (name, entries) in self.maps.entries() {
            let idling = entries.iter().filter(|entry| entry.timers().is_some_and(|it| it.max_idle().is_some()));
            touches
                .extend(idling.map(|entry| Effect::Map(name.clone(), map::Effect::Touch { key: entry.key(), token })));
        }
        touches.iter().for_each(|touch| self.apply(touch, now, None));
    }
}
