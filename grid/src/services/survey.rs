//! Puts one question to every member, for an operator.

use std::{sync::Arc, time::Duration};

use filbert_io::Host;
use filbert_protocol::{CatalogOp, Data, KeeperStatus, MemberLoad, MemberStatus, Name, Plain, Reply, Result};
use futures_util::future::join_all;

use super::{
    messages::{PeerAnswer, PeerCall, Question},
    traffic::TrafficStats,
};
use crate::{
    control::Cluster,
    data::{catalogs::Catalogs, partition::Partitions},
    link::Links,
};

/// Someone is looking at a screen, so a member that takes longer is shown as silent.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Survey {
    pub(crate) host: Host,
    pub(crate) links: Arc<Links>,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) partitions: Arc<Partitions>,
    pub(crate) catalogs: Arc<Catalogs>,
    pub(crate) traffic: Arc<TrafficStats>,
}

struct Response {
    member: MemberStatus,
    /// `None` if the member is absent or silent.
    reply: Option<Reply>,
}

impl Survey {
    /// The load of each member that answers.
    pub(super) async fn meters(&self) -> Vec<MemberLoad> {
        let load = |Response { member, reply }| {
            let Some(Reply::Load(loads)) = reply else { return None };
            let mut load = loads.into_iter().next()?;
            load.id = member.id;
            load.address = member.address;
            Some(load)
        };
        self.ask_each(Question::Meters).await.into_iter().filter_map(load).collect()
    }

    /// Every member, with the status of its copy of the catalog if it answers.
    pub(super) async fn keepers(&self, catalog: Name) -> Vec<KeeperStatus> {
        let keeper = |Response { member, reply }| {
            let mut keeper = KeeperStatus::default();
            keeper.id = member.id;
            keeper.name = member.name;
            keeper.address = member.address;
            keeper.status = if let Some(Reply::CatalogStatus(status)) = reply { Some(*status) } else { None };
            keeper
        };
        let state = self.cluster.state();
        let keeps = |it: &Response| state.members.get(&it.member.id).is_none_or(|known| !known.profile.is_witness());
        self.ask_each(Question::Catalog(catalog)).await.into_iter().filter(keeps).map(keeper).collect()
    }

    /// The wall clock of each member that answers, in milliseconds.
    pub(super) async fn clocks(&self) -> Vec<Data> {
        let reading = |response: Response| match response.reply {
            Some(Reply::Long(millis)) => Some(Plain::I64(millis).into()),
            _ => None,
        };
        self.ask_each(Question::Clock).await.into_iter().filter_map(reading).collect()
    }

    /// Waits until a change of the settings is in force on each member that answers. What follows it, such as a restore's
    /// data, must not meet the old limits.
    pub(super) async fn spread_settings(&self) {
        self.ask_each(Question::Settings).await;
    }

    /// This member's own answer.
    pub(super) async fn answer(&self, question: Question) -> Result<Reply> {
        match question {
            Question::Meters => Ok(Reply::Load(vec![self.traffic.latest()])),
            Question::Clock => Ok(Reply::Long(self.host.wall().as_millis() as i64)),
            Question::Settings => self.partitions.take_up_settings().await.map(|()| Reply::Done),
            Question::Catalog(name) => self.catalogs.execute(name, CatalogOp::Status, Duration::ZERO).await,
        }
    }

    /// A response for every member, and for this one even before it has joined.
    async fn ask_each(&self, question: Question) -> Vec<Response> {
        let status = self.cluster.status();
        let me = self.links.me();
        let mut members = [status.members.clone(), status.absent].concat();
        if members.iter().all(|member| member.id != me) {
            let own = members.push_mut(MemberStatus::default());
            own.id = me;
            own.name.clone_from(&self.cluster.settings().name);
            own.address = self.links.own_info().address;
        }
        let ask = async |member: MemberStatus| {
            let reply = if member.id == me {
                self.answer(question.clone()).await.ok()
            } else if status.connected && status.members.iter().any(|live| live.id == member.id)
                || self.links.channel(member.id).is_some()
            {
                let answer = self.links.call(member.id, &PeerCall::Ask(question.clone()), ANSWER_TIMEOUT).await;
                if let Ok(Ok(PeerAnswer::Reply(reply))) = answer { Some(reply) } else { None }
            } else {
                None
            };
            Response { member, reply }
        };
        join_all(members.into_iter().map(&ask)).await
    }
}
