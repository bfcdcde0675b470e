//! Remotes: the same catalog in another cluster, with which this one keeps in step.
//!
//! Both types reach members and clients as JSON, and a missing field takes its default.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Error, MemberId, Result};

const MAX_NAME_BYTES: usize = 128;
const MAX_LISTED: usize = 64;
const MAX_TEXT_BYTES: usize = 512;
const MAX_PEM_BYTES: usize = 512 << 10;

/// Where another cluster is, and what to share with it. Every member stores all of it, the password and the key too.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[must_use]
pub struct Remote {
    /// What this cluster calls it.
    pub name: String,
    /// The `host:port` of some of its members, which are tried in turn.
    pub addresses: Vec<String>,
    /// The catalog's name, in both clusters.
    pub catalog: String,
    /// The other cluster's name, if it differs from this one's.
    pub cluster_name: Option<String>,
    /// Only the ids that begin with one of these are shared. With none, all are.
    pub prefixes: Vec<String>,
    /// Which way the records go.
    pub direction: RemoteDirection,
    /// A user of the other cluster, and that user's password.
    pub login: Option<(String, String)>,
    /// The authorities to trust, in PEM. Without them there is no TLS.
    pub tls_authorities: Option<String>,
    /// A certificate to show and its private key, in PEM.
    pub tls_identity: Option<String>,
    /// The name that the members' certificates must have, in place of the host that is dialled.
    pub tls_server_name: Option<String>,
}

/// Which way records go between this cluster and a remote. Deletes and conflicts go with them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RemoteDirection {
    /// Each gets the other's.
    #[default]
    Both,
    /// This cluster gets the remote's.
    Pull,
    /// The remote gets this cluster's.
    Push,
}

/// How a remote is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RemoteStatus {
    /// Its name. For one that is `incoming`, that is the other cluster's name for it, and the start of that cluster's id.
    pub name: String,
    /// The catalog that is shared.
    pub catalog: String,
    /// It was added in the other cluster, which dials this one.
    pub incoming: bool,
    /// Where it is dialled.
    pub addresses: Vec<String>,
    /// The prefixes that are shared, or none for all ids.
    pub prefixes: Vec<String>,
    /// Which way records go, as this cluster sees it.
    pub direction: RemoteDirection,
    /// The member that is connected to it, if any is.
    pub speaker: Option<MemberId>,
    /// It is connected, and neither side had anything left to send a moment ago.
    pub in_step: bool,
    /// When it was last in step, in milliseconds since 1970.
    pub last_in_step: Option<u64>,
    /// Why it is not connected, if that is known.
    pub trouble: Option<String>,
}

impl Remote {
    /// A remote that shares all of a catalog, both ways, with no login.
    pub fn new(name: &str, addresses: impl IntoIterator<Item = impl Into<String>>, catalog: &str) -> Self {
        let addresses = addresses.into_iter().map(Into::into).collect();
        Self { name: name.into(), addresses, catalog: catalog.into(), ..Self::default() }
    }

    /// Names the other cluster.
    pub fn cluster_name(self, name: impl Into<String>) -> Self {
        Self { cluster_name: Some(name.into()), ..self }
    }

    /// Shares only the ids with this prefix, or with another that is given.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefixes.push(prefix.into());
        self
    }

    /// Has records go only one way.
    pub fn direction(self, direction: RemoteDirection) -> Self {
        Self { direction, ..self }
    }

    /// Logs in as this user, who needs `read-only` on the catalog to pull, and otherwise `read-write`.
    pub fn login(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { login: Some((user.into(), password.into())), ..self }
    }

    /// Speaks TLS, and trusts the authorities in this PEM text.
    pub fn tls(self, authorities: impl Into<String>) -> Self {
        Self { tls_authorities: Some(authorities.into()), ..self }
    }

    /// Shows a certificate, given as PEM text. Without a login, its common name is the user.
    pub fn certificate(self, certificate: &str, key: &str) -> Self {
        Self { tls_identity: Some(format!("{certificate}\n{key}")), ..self }
    }

    /// Expects this name in the certificates.
    pub fn server_name(self, name: impl Into<String>) -> Self {
        Self { tls_server_name: Some(name.into()), ..self }
    }

    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        let is_plain = |letter: char| letter.is_alphanumeric() || "-_.".contains(letter);
        let login = self.login.iter().flat_map(|(user, password)| [user, password]);
        let mut texts = self.addresses.iter().chain(&self.prefixes).chain(&self.cluster_name).chain(login);
        let why = if !(1..=MAX_NAME_BYTES).contains(&self.name.len()) || !self.name.chars().all(is_plain) {
            format!("a remote's name has up to {MAX_NAME_BYTES} letters, digits, `-`, `_` and `.`")
        } else if !(1..=MAX_LISTED).contains(&self.addresses.len()) || self.prefixes.len() > MAX_LISTED {
            format!("a remote needs an address, and may have up to {MAX_LISTED} of those and of prefixes")
        } else if texts.any(|text| text.len() > MAX_TEXT_BYTES) {
            format!("a remote's addresses, prefixes, user and password may each have {MAX_TEXT_BYTES} bytes")
        } else if self.prefixes.iter().any(String::is_empty) {
            "a prefix cannot be empty; give none to share every id".into()
        } else if self.tls_authorities.is_none() && (self.tls_identity.is_some() || self.tls_server_name.is_some()) {
            "TLS needs the authorities to trust".into()
        } else if self.tls_authorities.iter().chain(&self.tls_identity).any(|pem| pem.len() > MAX_PEM_BYTES) {
            "a remote's certificates may have 512 KiB".into()
        } else {
            return Ok(());
        };
        Err(Error::invalid(why))
    }
}

impl RemoteDirection {
    /// The same direction, as the other cluster sees it.
    #[must_use]
    pub fn reversed(self) -> Self {
        match self {
            Self::Both => Self::Both,
            Self::Pull => Self::Push,
            Self::Push => Self::Pull,
        }
    }
}

impl fmt::Display for RemoteDirection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Both => "both",
            Self::Pull => "pull",
            Self::Push => "push",
        })
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = f.debug_struct("Remote");
        shown.field("name", &self.name).field("addresses", &self.addresses).field("catalog", &self.catalog);
        shown.finish_non_exhaustive()
    }
}
