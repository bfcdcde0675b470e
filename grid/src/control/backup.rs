//! What a backup needs of the control plane besides definitions: the live settings, and the epochs with which
//! fencing tokens begin.

use filbert_core::cluster::{Command, Epoch};
use filbert_protocol::{Data, Error, Result};

use super::Cluster;

/// A token is a signed 64-bit number to Hazelcast's clients, which leaves 23 bits for its epoch. The last million
/// epochs are kept for failovers.
const HIGHEST_RAISE: Epoch = Epoch(7 << 20);

impl Cluster {
    pub(crate) async fn export_settings(&self) -> Result<Vec<(String, Data)>> {
        self.propose_repeatable(Command::CatchUp).await?;
        Ok(self.state().live.cluster.iter().map(|(key, value)| (key.clone(), value.as_str().into())).collect())
    }

    pub(crate) async fn highest_epoch(&self) -> Result<Epoch> {
        self.propose_repeatable(Command::CatchUp).await?;
        Ok(self.state().table.iter().map(|row| row.epoch).max().unwrap_or_default())
    }

    pub(crate) async fn raise_epochs(&self, epoch: Epoch) -> Result<()> {
        if epoch > HIGHEST_RAISE {
            return Err(Error::invalid(format!("after epoch {} fencing tokens would soon run out", epoch.0)));
        }
        self.propose_repeatable(Command::RaiseEpochs(epoch)).await
    }

    /// It does no harm twice, so the client may as well send its request again.
    pub(super) async fn propose_repeatable(&self, command: Command) -> Result<()> {
        self.propose(command).await.map_err(|error| Error::unavailable(error.to_string()))
    }
}
