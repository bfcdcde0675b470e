//! What an operator asks of this member as a whole, or of each member.

use std::time::Duration;

use filbert_protocol::{
    CatalogOp, Data, JournalStatus, KeeperStatus, MemberLoad, MemberStatus, Name, Plain, Reply, Result, Status,
};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::{
    Router,
    errand::{Errand, Outcome},
};

/// Someone is looking at a screen, so a silent member is shown as that.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Question {
    Meters,
    Catalog(Name),
    Clock,
}

impl Router {
    pub(crate) fn status(&self) -> Status {
        let mut status = self.cluster.status();
        let objections = self.catalogs.objections();
        status.safe &= objections.is_empty();
        status.warnings.extend(objections);
        status.unsupported_calls = self.refusals.lock().clone();
        status.warnings.extend(self.partitions.throttle_warning());
        status.warnings.extend(self.partitions.memory_warnings());
        (status.memory, status.clients) = (self.partitions.memory.status(), self.clients.counts());
        (status.journal, status.traffic) = (self.partitions.journal_status(), self.odometer.traffic());
        status.warnings.extend(status.journal.iter().flat_map(journal_warnings));
        status
    }

    pub(super) async fn meters(&self) -> Vec<MemberLoad> {
        let answers = self.ask_each(Question::Meters).await.into_iter();
        let load = |(member, answer): (MemberStatus, _)| {
            let Some(Reply::Load(loads)) = answer else { return None };
            let mut load = loads.into_iter().next()?;
            (load.id, load.address) = (member.id, member.address);
            Some(load)
        };
        answers.filter_map(load).collect()
    }

    pub(super) async fn keepers(&self, catalog: Name) -> Vec<KeeperStatus> {
        let keeper = |(member, answer): (MemberStatus, _)| {
            let mut keeper = KeeperStatus::default();
            (keeper.id, keeper.address) = (member.id, member.address);
            keeper.status = if let Some(Reply::CatalogStatus(status)) = answer { Some(*status) } else { None };
            keeper
        };
        self.ask_each(Question::Catalog(catalog)).await.into_iter().map(keeper).collect()
    }

    pub(super) async fn clocks(&self) -> Vec<Data> {
        let millis = |(_, answer)| if let Some(Reply::Long(millis)) = answer { Some(millis) } else { None };
        self.ask_each(Question::Clock).await.into_iter().filter_map(millis).map(|it| Plain::I64(it).into()).collect()
    }

    pub(super) async fn answer(&self, question: Question) -> Result<Reply> {
        match question {
            Question::Meters => Ok(Reply::Load(vec![self.odometer.latest()])),
            Question::Clock => Ok(Reply::Long(self.host.wall().as_millis() as i64)),
            Question::Catalog(name) => self.catalogs.execute(name, CatalogOp::Status, Duration::ZERO).await,
        }
    }

    /// Every member, this one even before it has joined, with its answer if it gave one.
    async fn ask_each(&self, question: Question) -> Vec<(MemberStatus, Option<Reply>)> {
        let (status, me, question) = (self.cluster.status(), self.links.me(), &question);
        let mut members = [status.members.clone(), status.absent].concat();
        if members.iter().all(|member| member.id != me) {
            let own = members.push_mut(MemberStatus::default());
            (own.id, own.address) = (me, self.links.card().address);
        }
        let is_live = &|member: &MemberStatus| status.members.iter().any(|live| live.id == member.id);
        let ask = |member: MemberStatus| async move {
            let answer = if member.id == me {
                self.answer(question.clone()).await.ok()
            } else if is_live(&member) {
                self.send(member.id, &Errand::Ask(question.clone()), PATIENCE).await.and_then(Outcome::into_reply).ok()
            } else {
                None
            };
            (member, answer)
        };
        join_all(members.into_iter().map(ask)).await
    }
}

fn journal_warnings(JournalStatus { trouble, behind, .. }: &JournalStatus) -> impl Iterator<Item = String> {
    let trouble = trouble.as_ref().map(|why| format!("this member's journal takes no new writes: {why}"));
    trouble
        .into_iter()
        .chain((*behind > 0).then(|| format!("this member has yet to write {behind} partitions to disk")))
}
