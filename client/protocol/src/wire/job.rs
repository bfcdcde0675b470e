//! Jobs on their way to a Java worker, and their outcomes. `client/java` has the other end, in `Job.java`.
//!
//! Every job has the same parameters: its id, its kind, a number, the structure's name, its settings `store` and
//! `extractors`, and three lists: code, keys and values. Neither message is answered.

use std::time::Duration;

use bytes::BytesMut;

use super::{
    Correlation,
    frame::{Reader, Writer},
    param::{Encode, millis},
};
use crate::{Backing, Data, Edit, Error, Exception, Job, Lifetime, Outcome, Output, Result, Task};

pub(super) const FINISH: u32 = 0xD2_01_00;
const JOB: u32 = 0xD2_00_02;
const ABANDON: u32 = 0xD2_00_03;

/// These belong to no request.
const UNASKED: Correlation = Correlation(-1);

#[derive(Default)]
struct Parameters<'a> {
    number: i32,
    store: &'a str,
    code: Vec<Option<&'a Data>>,
    keys: Vec<&'a Data>,
    values: Vec<Option<&'a Data>>,
}

impl<'a> Parameters<'a> {
    fn code(code: impl IntoIterator<Item = &'a Data>) -> Self {
        Self { code: code.into_iter().map(Some).collect(), ..Self::default() }
    }

    fn backing(backing: &'a Backing) -> Self {
        match backing {
            Backing::Store(store) => Self { store, ..Self::default() },
            Backing::Cache(config) => Self::code([config]),
        }
    }

    fn entries(self, entries: impl IntoIterator<Item = (&'a Data, Option<&'a Data>)>) -> Self {
        let (keys, values) = entries.into_iter().unzip();
        Self { keys, values, ..self }
    }

    fn rows(self, rows: &'a [(Data, Data)]) -> Self {
        self.entries(rows.iter().map(|(key, value)| (key, Some(value))))
    }

    /// The number of the task's kind, and its parameters.
    fn of(task: &'a Task) -> (i32, Self) {
        match task {
            Task::Process { processor, key, value, is_locked } => {
                (0, Self { number: i32::from(*is_locked), ..Self::code([processor]).entries([(key, value.as_ref())]) })
            }
            Task::Load { from, keys } => (1, Self { keys: keys.iter().collect(), ..Self::backing(from) }),
            Task::ListKeys { from, replaces } => (2, Self { number: i32::from(*replaces), ..Self::backing(from) }),
            Task::Store { to, entries } => {
                (3, Self::backing(to).entries(entries.iter().map(|(key, value)| (key, value.as_ref()))))
            }
            Task::Filter { predicate, entries } => (4, Self::code([predicate]).rows(entries)),
            Task::Project { projection, entries } => (5, Self::code([projection]).rows(entries)),
            Task::Accumulate { aggregator, entries } => (6, Self::code([aggregator]).rows(entries)),
            Task::Combine { aggregator, parts } => (7, Self::code([aggregator].into_iter().chain(parts))),
            Task::Sort { comparator, is_by_value, after, entries } => {
                let code = vec![comparator.as_ref(), after.as_ref().map(|it| &it.0), after.as_ref().map(|it| &it.1)];
                (8, Self { number: i32::from(*is_by_value), code, ..Self::default().rows(entries) })
            }
            Task::Apply { function, value } => (9, Self { values: vec![value.as_ref()], ..Self::code([function]) }),
            Task::Run { task } => (10, Self::code([task])),
            Task::Invoke { config, processor, arguments, key, value } => {
                (11, Self::code([config, processor].into_iter().chain(arguments)).entries([(key, value.as_ref())]))
            }
            Task::Expiry { config, policy, occasion } => {
                (12, Self { number: *occasion as i32, code: vec![Some(config), policy.as_ref()], ..Self::default() })
            }
            Task::Close => (13, Self::default()),
        }
    }
}

impl Job {
    /// Appends the job to `out`, under an id that its outcome will have too.
    pub fn write(&self, out: &mut BytesMut, id: u64) {
        let (kind, Parameters { number, store, code, keys, values }) = Parameters::of(&self.task);
        let Self { structure, extractors, .. } = self;
        Writer::event(
            out,
            JOB,
            UNASKED,
            None,
            &[&id, &kind, &number, &structure.name, &store, extractors, &code, &keys, &values],
        );
    }

    /// Appends word that nobody waits for a job any more, so that its thread is interrupted.
    pub fn write_abandonment(out: &mut BytesMut, id: u64) {
        Writer::event(out, ABANDON, UNASKED, None, &[&id]);
    }
}

/// The parameters are the job's id, a status, the kind of edit, its TTL, the values, the edit's value, and exceptions.
pub(super) fn read_finish(reader: &mut Reader<'_>) -> Result<(u64, Outcome)> {
    let (id, (status, edit)): (u64, (u8, u8)) = reader.take()?;
    // A negative TTL is the map's default.
    let ttl = u64::try_from(reader.take::<i64>()?).ok().map(Duration::from_millis);
    let (values, value): (Vec<Option<Data>>, Option<Data>) = reader.take()?;
    let exceptions = reader.take::<Vec<(String, Option<String>)>>()?;
    let exceptions = Vec::from_iter(exceptions.into_iter().map(|(class, message)| Exception { class, message }));
    let edit = match (edit, value) {
        (0, _) => Edit::None,
        (1, Some(value)) => Edit::Put(value, Lifetime::New { ttl, max_idle: None }),
        (2, Some(value)) => Edit::Put(value, Lifetime::Unchanged),
        (3, _) => Edit::Remove,
        (4, _) => Edit::Retime(ttl),
        _ => return Err(Error::invalid("a worker's edit is not understood")),
    };
    let outcome = match status {
        0 => Outcome::Done(Output { values, edit }),
        1 => Outcome::Declined(Error::thrown(exceptions).to_string()),
        _ => Outcome::Threw(exceptions),
    };
    Ok((id, outcome))
}

pub(super) fn write_finish(id: u64, outcome: &Outcome, write: impl FnOnce(u32, &[&dyn Encode])) {
    let nothing = Output::default();
    let (status, Output { values, edit }, exceptions) = match outcome {
        Outcome::Done(output) => (0_u8, output, Vec::new()),
        Outcome::Declined(why) => (1, &nothing, vec![(why.clone(), None)]),
        Outcome::Threw(all) => (2, &nothing, all.iter().map(|it| (it.class.clone(), it.message.clone())).collect()),
    };
    let (kind, value, ttl) = match edit {
        Edit::None => (0_u8, None, None),
        Edit::Put(value, lifetime) | Edit::Load(value, lifetime) => match *lifetime {
            Lifetime::New { ttl, .. } => (1, Some(value), ttl),
            Lifetime::Unchanged => (2, Some(value), None),
        },
        Edit::Remove | Edit::Delete | Edit::Evict => (3, None, None),
        Edit::Retime(ttl) => (4, None, *ttl),
    };
    write(FINISH, &[&id, &status, &kind, &ttl.map_or(-1, millis), values, &value, &exceptions]);
}
