//! The handle through which settings are read and changed while the cluster runs.

use std::{fmt, sync::Arc};

use filbert_protocol::{AdminOp, MemberId, Request, Result, Setting};

use super::{FromReply, unexpected_reply};
use crate::internal::Backend;

/// The settings of a running cluster, or of one member.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let client = filbert::Grid::start(filbert::Config::new().listen("127.0.0.1:0")).await?;
/// let changes = [("replication.leader.throttled", Some("true")), ("replication.leader.throttled.rate", Some("5MB"))];
/// client.settings().change(changes).await?;
/// println!("{}", client.settings().get("structure.carts.ttl").await?.value);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Settings {
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) member: Option<MemberId>,
}

impl Settings {
    /// The settings of one member, which override the cluster's.
    #[must_use]
    pub fn of_member(self, member: MemberId) -> Self {
        Self { member: Some(member), ..self }
    }

    /// The value in force on the member, or else on the one that answers. The key may name a structure.
    pub async fn get(&self, key: &str) -> Result<Setting> {
        let mut found: Vec<_> = self.call(AdminOp::Settings { member: self.member, key: Some(key.into()) }).await?;
        found.pop().ok_or_else(unexpected_reply)
    }

    /// The values in force of every setting, and of every pattern that has been given a value.
    pub async fn list(&self) -> Result<Vec<Setting>> {
        self.call(AdminOp::Settings { member: self.member, key: None }).await
    }

    /// Gives one setting a live value.
    pub async fn set(&self, key: &str, value: &str) -> Result<()> {
        self.change([(key, Some(value))]).await
    }

    /// Sets several together, and unsets those with no value. If any is refused, none is made.
    ///
    /// To set `persistence` to `none` removes from every disk what it had kept there.
    pub async fn change<'a>(&self, changes: impl IntoIterator<Item = (&'a str, Option<&'a str>)>) -> Result<()> {
        self.call(self.configure(changes, false)).await
    }

    /// Fails as [`change`](Self::change) would, and changes nothing.
    pub async fn check<'a>(&self, changes: impl IntoIterator<Item = (&'a str, Option<&'a str>)>) -> Result<()> {
        self.call(self.configure(changes, true)).await
    }

    fn configure<'a>(
        &self,
        changes: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
        is_dry_run: bool,
    ) -> AdminOp {
        let changes = changes.into_iter().map(|(key, value)| (key.into(), value.map(String::from))).collect();
        AdminOp::Configure { member: self.member, is_dry_run, changes }
    }

    async fn call<R: FromReply>(&self, op: AdminOp) -> Result<R> {
        R::from_reply(self.backend.call(Request::Admin(op)).await?)
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings").field("member", &self.member).finish_non_exhaustive()
    }
}
