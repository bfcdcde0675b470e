//! Derives [`Structures`](super::Structures) and [`Effect`](super::Effect) from the list of structures.
//!
//! Each method here hands a request or an effect to the [`Structure`](super::Structure) that it is for, or asks all of
//! them in turn. No match has a wildcard, so a `Kind` or a `Request` that is missing from the list does not compile.

macro_rules! structures {
    (
        before_the_common_effects { $($old:ident $old_fields:tt in $old_field:ident: $old_type:ty { $($old_kinds:tt)* })* }
        after_the_common_effects { $($new:ident $new_fields:tt in $new_field:ident: $new_type:ty { $($new_kinds:tt)* })* }
    ) => {
        /// A change that needs no further decision.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub enum Effect {
            $($old $old_fields,)*
            /// A structure in a group was destroyed, and its name may not be used again.
            Tombstone(StructureId),
            /// Only an event, which says that a clear has been through every partition.
            AllCleared { structure: StructureId, count: u32, evicted: bool },
            /// Sets how many events a structure has had. A snapshot ends with these.
            EventCount(StructureId, u64),
            /// Empties the partition, so that a backup can be restored to it.
            Wipe,
            $($new $new_fields,)*
        }

        $crate::structures::dispatch::methods! {
            $($old in $old_field: $old_type { $($old_kinds)* })*
            $($new in $new_field: $new_type { $($new_kinds)* })*
        }
    };
}

/// Matches the effects that belong to no kind of structure.
macro_rules! common_effect {
    () => {
        Effect::Tombstone(_) | Effect::AllCleared { .. } | Effect::EventCount(..) | Effect::Wipe
    };
}

macro_rules! methods {
    ($($variant:ident in $field:ident: $type:ty { $($kind:ident => $request:ident),* })*) => {
        use std::time::Duration;

        use filbert_protocol::{BackupOp, Change, Kind};

        use self::{dispatch::common_effect, structure::Key};
        use $crate::settings::persistence::{Mode, Policy};

        /// All the structures of one copy of a partition.
        #[derive(Default)]
        pub struct Structures {
            $($field: $type,)*
            tombstones: BTreeSet<StructureId>,
            /// These are the same on every copy, so that the numbering of events survives a change of primary.
            event_counts: EventCounts,
            /// In bytes, as of the last effect.
            footprint: usize,
        }

        impl Structures {
            fn plan_by_kind(&self, request: &Request, context: Context) -> Plan<Effect> {
                match request {
                    $($(Request::$request(name, op) => Planner::plan(&self.$field, name, op, context, &self.key_locks)
                        .map(|effect| Effect::$variant(Key::of(Kind::$kind, name), effect)),)*)*
                    Request::KeyLock(id, op) => {
                        self.key_locks.plan(id, op, context.now).map(|effect| Effect::KeyLock(id.clone(), effect))
                    }
                    Request::Tenancy(_, op) => self.tenancies.plan_tenancy(op, context).map(Effect::from),
                    Request::Upkeep(_, op) => self.plan_upkeep(op),
                    Request::Backup(BackupOp::Write { page, is_first, age, .. }) => {
                        self.plan_restore(page.as_ref(), *is_first, *age)
                    }
                    Request::Park(map, op) => self.maps.plan_parking(map, op, context, &self.key_locks),
                    Request::EventJournal(map, op) => self.sequences.plan_journal_read(map, op, context),
                    Request::Query(..)
                    | Request::Work(..)
                    | Request::Cache(..)
                    | Request::Executor(..)
                    | Request::Configure(_)
                    | Request::Sql(_)
                    | Request::Transaction(_)
                    | Request::Transacted(..)
                    | Request::Participant(..)
                    | Request::Catalog(..)
                    | Request::Directory(_)
                    | Request::Schema(_)
                    | Request::Admin(_)
                    | Request::Backup(_) => Plan::fail(Error::invalid("no partition serves this request")),
                }
            }

            /// Carries out an effect. Its events are added to `events`, or with `None` are only counted.
            pub fn apply(&mut self, effect: &Effect, now: Moment, events: Option<&mut Vec<NumberedEvent>>) {
                let events = Events { counts: &mut self.event_counts, wanted: events };
                match effect {
                    $(Effect::$variant(key, effect) => Structure::apply(&mut self.$field, key, effect, now, events),)*
                    Effect::Tombstone(id) => _ = self.tombstones.insert(id.clone()),
                    &Effect::AllCleared { ref structure, count, evicted } => {
                        events.of(structure.kind, &structure.name).emit(|| Change::AllCleared { count, evicted });
                    }
                    Effect::EventCount(id, count) => self.event_counts.set(id, MAX_COUNT.min(*count)),
                    Effect::Wipe => self.wipe(),
                }
                self.update_footprint();
            }

            fn destroy_by_kind(&self, id: &StructureId) -> Vec<Effect> {
                match id.kind {
                    $($(Kind::$kind => (self.$field.destroy(id).into_iter())
                        .map(|effect| Effect::$variant(Key::of(id.kind, &id.name), effect))
                        .collect(),)*)*
                    // A reliable topic's messages are in a ringbuffer, and the others are not kept in partitions.
                    Kind::ReliableTopic | Kind::Catalog | Kind::Executor => Vec::new(),
                }
            }

            fn snapshot_of_each(&self, now: Moment) -> Snapshot {
                let each: Vec<Snapshot> =
                    vec![$(Box::new(self.$field.snapshot(now).map(|(key, effect)| Effect::$variant(key, effect)))),*];
                Box::new(each.into_iter().flatten())
            }

            fn backup_of_each(&self, now: Moment) -> Snapshot {
                let each: Vec<Snapshot> =
                    vec![$(Box::new(self.$field.backup(now).map(|(key, effect)| Effect::$variant(key, effect)))),*];
                Box::new(each.into_iter().flatten())
            }

            fn stored(&self) -> impl Iterator<Item = Stored<'_>> {
                std::iter::empty()$(.chain(self.$field.stored()))*
            }

            #[inline]
            fn footprint_of_all(&self) -> Footprint {
                Footprint::default() $(+ self.$field.footprint())*
            }

            /// Whether any lease or entry has run out.
            #[inline]
            pub fn has_expired(&self, now: Moment) -> bool {
                $(self.$field.next_deadline().is_some_and(|deadline| deadline <= now))||*
            }

            /// Adds the removals of what has run out, of the lazy structures or of the others, up to `limit` in all.
            fn collect_expired(&self, now: Moment, lazy: bool, limit: usize, effects: &mut Vec<Effect>) {
                $(if <$type>::EXPIRES_LAZILY == lazy {
                    let expired = Structure::expired(&self.$field, now).map(|(key, effect)| Effect::$variant(key, effect));
                    effects.extend(expired.filter(|effect| self.may_expire(effect)).take(limit - effects.len()));
                })*
            }

            fn creates(&self, effect: &Effect) -> bool {
                match effect {
                    $(Effect::$variant(key, effect) => self.$field.creates(key, effect),)*
                    common_effect!() => false,
                }
            }

            fn growth(&self, effect: &Effect) -> Amount {
                match effect {
                    $(Effect::$variant(key, effect) => self.$field.growth(key, effect),)*
                    common_effect!() => Amount::NONE,
                }
            }

            fn mode_in(&self, write: &[Effect], effect: &Effect, policy: &Policy) -> Mode {
                let exception = match effect {
                    $(Effect::$variant(key, effect) => self.$field.mode_in(write, key, effect, policy),)*
                    common_effect!() => None,
                };
                exception.unwrap_or_else(|| effect.mode(policy))
            }

            fn is_renewal(&self, effect: &Effect) -> bool {
                match effect {
                    $(Effect::$variant(key, effect) => self.$field.is_renewal(key, effect),)*
                    common_effect!() => false,
                }
            }
        }

        impl Effect {
            /// About how many bytes the effect holds.
            pub fn size(&self) -> usize {
                let contents = match self {
                    $(Self::$variant(_, effect) => <$type>::effect_size(effect),)*
                    common_effect!() => 0,
                };
                size_of::<Self>() + contents + self.name().map_or(0, Name::len)
            }

            /// This effect of a snapshot that was taken `age` ago, with that much less of its time left.
            pub fn aged(mut self, age: Duration) -> Self {
                match &mut self {
                    $(Self::$variant(_, effect) => <$type>::age(effect, age),)*
                    common_effect!() => {}
                }
                self
            }

            /// When the effect must reach the disk, by its name alone. `durability.rs` has the exceptions.
            pub fn mode(&self, policy: &Policy) -> Mode {
                let persists = match self {
                    $(Self::$variant(..) => <$type>::PERSISTS,)*
                    Self::Tombstone(_) => true,
                    Self::AllCleared { .. } | Self::EventCount(..) => false,
                    Self::Wipe => return policy.strongest(),
                };
                self.name().filter(|_| persists).map_or(Mode::None, |name| policy.mode_of(name))
            }

            /// The name of the one structure that the effect concerns.
            pub fn name(&self) -> Option<&Name> {
                match self {
                    $(Self::$variant(key, effect) => <$type>::name_of(key, effect),)*
                    Self::Tombstone(id) | Self::AllCleared { structure: id, .. } | Self::EventCount(id, _) => {
                        Some(&id.name)
                    }
                    Self::Wipe => None,
                }
            }

            /// Whether the effect only takes data away.
            pub fn is_removal(&self) -> bool {
                match self {
                    $(Self::$variant(_, effect) => <$type>::is_removal(effect),)*
                    common_effect!() => false,
                }
            }

            fn items(&self) -> Option<(Kind, u64)> {
                match self {
                    $(Self::$variant(key, effect) => <$type>::items_in(key, effect),)*
                    common_effect!() => None,
                }
            }
        }
    };
}

pub(super) use common_effect;
pub(super) use methods;
pub(super) use structures;
