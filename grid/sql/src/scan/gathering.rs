//! Has every partition read exactly once, by whoever is its primary at the time. Each member has one call at a time.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use datafusion::{
    arrow::array::{RecordBatch, RecordBatchOptions},
    execution::{
        TaskContext,
        memory_pool::{MemoryConsumer, MemoryReservation},
    },
};
use filbert_protocol::{Cursor, Data, Error, ErrorKind, MapOp, MemberId, PartitionId, Reply, Request, codec};
use futures_util::{Stream, stream};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};

use super::{
    Gathered,
    fragment::{Answer, Call, Position},
    narrowing::Narrowing,
};
use crate::error::{Result, broke_off, misfit};

/// How long a scan goes on asking while no partition can be read.
const RETRY_FOR: Duration = Duration::from_secs(15);
const PAUSE: Duration = Duration::from_millis(5);
/// For each call under way, about the most that its answer holds.
const ANSWER_BYTES: usize = 6 << 20;
const KEYS_AT_ONCE: usize = 256;

struct Gathering {
    of: Gathered,
    /// The keys that are still to be looked up, if the scan is only of some.
    keys: Vec<Data>,
    unsent: Vec<Position>,
    asked: BTreeSet<MemberId>,
    calls: JoinSet<(MemberId, Vec<Position>, Result<Data, Error>)>,
    ready: VecDeque<RecordBatch>,
    stalled_since: Option<Instant>,
    memory: MemoryReservation,
}

pub(super) fn gather(of: Gathered, task: &TaskContext) -> impl Stream<Item = Result<RecordBatch>> + use<> {
    let (keys, unsent) = match &of.fragment.narrowing {
        Narrowing::Keys(keys) => (keys.clone(), Vec::new()),
        _ => (Vec::new(), PartitionId::all().map(|partition| (partition, Cursor::START)).collect()),
    };
    let gathering = Gathering {
        of,
        keys,
        unsent,
        asked: BTreeSet::new(),
        calls: JoinSet::new(),
        ready: VecDeque::new(),
        stalled_since: None,
        memory: MemoryConsumer::new("scan").register(task.memory_pool()),
    };
    stream::try_unfold(gathering, async |mut it| Ok(it.next().await?.map(|batch| (batch, it))))
}

impl Gathering {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            // First, so that the members work on while the last answer is used.
            self.send()?;
            if let Some(batch) = self.ready.pop_front() {
                let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
                return Ok(Some(RecordBatch::try_new_with_options(
                    self.of.schema.clone(),
                    batch.columns().into(),
                    &options,
                )?));
            }
            if !self.keys.is_empty() {
                self.look_up().await?;
                continue;
            }
            let Some(call) = self.calls.join_next().await else { return Ok(None) };
            let (member, positions, answer) = call.map_err(|_| broke_off())?;
            self.asked.remove(&member);
            self.take_in(positions, answer).await?;
        }
    }

    fn send(&mut self) -> Result<()> {
        let Gathered { context, fragment, .. } = &self.of;
        let mut shares = BTreeMap::<_, Vec<_>>::new();
        for position in std::mem::take(&mut self.unsent) {
            match context.tables.reader_of(&fragment.map, position.0) {
                member if self.asked.contains(&member) => self.unsent.push(position),
                member => shares.entry(member).or_default().push(position),
            }
        }
        self.memory.try_resize((self.calls.len() + shares.len()) * ANSWER_BYTES)?;
        for (member, positions) in shares {
            let call = Call { fragment: Cow::Borrowed(fragment), positions: positions.clone() };
            let (tables, call) = (context.tables.clone(), Data::from_bytes(&codec::encode(&call)));
            self.asked.insert(member);
            self.calls.spawn(async move { (member, positions, tables.run_fragment(member, call).await) });
        }
        Ok(())
    }

    async fn take_in(&mut self, asked: Vec<Position>, answer: Result<Data, Error>) -> Result<()> {
        let (left, refusal) = match answer {
            Ok(answer) => {
                let answer: Answer =
                    codec::decode(answer.as_bytes()).map_err(|_| misfit("a fragment's answer is malformed"))?;
                self.ready.extend(answer.batches()?);
                (answer.left, answer.refusal)
            }
            Err(error) if matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::OutcomeUnknown) => {
                (asked.clone(), Some(error))
            }
            Err(error) => return Err(error.into()),
        };
        match refusal.filter(|_| left == asked) {
            None => self.stalled_since = None,
            Some(refusal) if self.stalled_since.get_or_insert_with(Instant::now).elapsed() > RETRY_FOR => {
                return Err(Error::unavailable(refusal.to_string()).into());
            }
            Some(_) => sleep(PAUSE).await,
        }
        self.unsent.extend(left);
        Ok(())
    }

    async fn look_up(&mut self) -> Result<()> {
        let Gathered { context, fragment, .. } = &self.of;
        let keys = self.keys.split_off(self.keys.len().saturating_sub(KEYS_AT_ONCE));
        let Reply::Entries(entries) =
            context.tables.call(Request::Map(fragment.map.clone(), MapOp::GetAll { keys })).await?
        else {
            return Err(broke_off().into());
        };
        self.ready.extend(fragment.apply(context, vec![fragment.batch_of(&entries, &context.tables)?]).await?);
        Ok(())
    }
}
