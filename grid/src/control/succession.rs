//! Elects a new leader at once, when most voters see that the old one's process has ended.
//!
//! Raft would first wait out its election timeout, and until then its voters would refuse a candidate. So they agree
//! among themselves, and the one with the longest log campaigns as if the leader had handed over to it. A wrong guess
//! costs one election, and nothing rests on it.

use std::{sync::Arc, time::Duration};

use filbert_core::cluster::Members;
use filbert_protocol::MemberId;
use futures_util::future::join_all;
use tokio::time::sleep;

use super::{
    context::Context,
    dispatcher::Dispatcher,
    raft::Raft,
    rpc::{Answer, Call},
};

const ASK_EVERY: Duration = Duration::from_millis(20);
const ANSWER_WITHIN: Duration = Duration::from_millis(200);

pub(super) async fn run(context: Arc<Context>, dispatcher: Arc<Dispatcher>, raft: Raft) {
    let mut channels = context.links.neighbours.subscribe();
    loop {
        let leader = raft.status().leader;
        let since = context.host.now();
        let succeed = async {
            loop {
                channels.mark_unchanged();
                match leader.filter(|&leader| context.links.gone_since(leader) >= Some(since)) {
                    Some(gone) if is_successor(&context, &dispatcher, &raft, gone).await => raft.succeed(gone).await,
                    Some(_) => {}
                    None => _ = channels.changed().await,
                }
                sleep(ASK_EVERY).await;
            }
        };
        tokio::select! {
            biased;
            () = raft.until(|status| status.leader != leader) => {}
            never = succeed => never,
        }
    }
}

async fn is_successor(context: &Context, dispatcher: &Dispatcher, raft: &Raft, gone: MemberId) -> bool {
    let me = context.me();
    let state = context.state();
    if !state.is_voter(me) {
        return false;
    }
    let others = Members::from_iter(state.voters.iter().flatten().copied().filter(|&it| it != me && it != gone));
    let ask = async |&voter| match dispatcher.ask(voter, Call::IsGone(gone), ANSWER_WITHIN).await {
        Answer::Gone(log_end) => Some((log_end, voter)),
        _ => None,
    };
    let own = (raft.status().log_end, me);
    let agreeing = Vec::from_iter(join_all(others.iter().map(&ask)).await.into_iter().flatten().chain([own]));
    let is_quorum = |voters: &Members| agreeing.iter().filter(|(_, it)| voters.contains(it)).count() * 2 > voters.len();
    state.voters.iter().all(is_quorum) && agreeing.iter().max() == Some(&own)
}
