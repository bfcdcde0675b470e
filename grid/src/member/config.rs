//! What a member is started with.

use std::{collections::BTreeMap, fmt, num::NonZeroUsize, path::PathBuf, sync::Arc};

use filbert_catalog::{UserStore, store::LocalStore};
use filbert_core::{
    cluster::MemberConfig,
    settings,
    settings::{Layer, Layers, Settings},
};
use filbert_io::{Seams, check_address};
use filbert_protocol::Name;

use crate::services::sql::Engine;
use crate::{
    Certificates, StartError,
    gateway::security::{CredentialSources, Secret},
};

const MAX_THREADS: usize = 1024;

/// How a member starts. The default is a cluster of one, in memory, at `127.0.0.1:5701`.
///
/// ```
/// let config = filbert::Config::new()
///     .listen("10.0.0.1:5701")
///     .join(["10.0.0.1:5701", "10.0.0.2:5701", "10.0.0.3:5701"])
///     .data_dir("/var/lib/filbert")
///     .secret_file("/etc/filbert/secret")
///     .set("zone", "eu-west-1a")?;
/// # Ok::<(), filbert::StartError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Config {
    pub(crate) listen: String,
    pub(crate) advertise: Option<String>,
    pub(crate) data_dir: Option<PathBuf>,
    pub(crate) join: Vec<String>,
    pub(crate) expect: Option<usize>,
    pub(crate) cluster_name: String,
    pub(crate) security: CredentialSources,
    pub(crate) listen_plain: Option<String>,
    pub(crate) is_insecure: bool,
    pub(crate) allows_cleartext_passwords: bool,
    pub(crate) settings: Layer,
    pub(crate) stores: BTreeMap<Name, UserStore>,
    pub(crate) own_threads: bool,
    pub(crate) threads: Option<NonZeroUsize>,
    pub(crate) owns_process: bool,
    pub(crate) seams: Seams,
    pub(super) sql: Option<SqlEngine>,
}

#[derive(Clone)]
pub(super) struct SqlEngine(pub(super) Arc<dyn Engine>);

impl fmt::Debug for SqlEngine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SqlEngine")
    }
}

impl Config {
    /// The defaults.
    pub fn new() -> Self {
        Self {
            listen: "127.0.0.1:5701".into(),
            advertise: None,
            data_dir: None,
            join: Vec::new(),
            expect: None,
            cluster_name: "dev".into(),
            security: CredentialSources::default(),
            listen_plain: None,
            is_insecure: false,
            allows_cleartext_passwords: false,
            settings: Layer::new(),
            stores: BTreeMap::new(),
            own_threads: true,
            threads: None,
            owns_process: false,
            seams: Seams::default(),
            sql: None,
        }
    }

    /// The `host:port` at which to serve clients and peers. Port 0 takes any that is free.
    ///
    /// Any but a loopback address needs a [`secret`](Self::secret) or another credential.
    pub fn listen(self, address: impl Into<String>) -> Self {
        Self { listen: address.into(), ..self }
    }

    /// The `host:port` at which others reach this member, if not the one that it listens on.
    pub fn advertise(self, address: impl Into<String>) -> Self {
        Self { advertise: Some(address.into()), ..self }
    }

    /// Where to keep this member's identity, control log, catalogs and structures. The setting `persistence`
    /// leaves structures out, as for a cache. Without a directory, nothing is written to disk, and each start
    /// is a new member.
    pub fn data_dir(self, path: impl Into<PathBuf>) -> Self {
        Self { data_dir: Some(path.into()), ..self }
    }

    /// Addresses, or DNS names with ports, at which to look for the cluster.
    ///
    /// Members that are all on one list found a cluster together, once all of them are up. A member
    /// that is not on its list only joins. With no list, a member founds a cluster of its own, or
    /// returns to the one in its data directory.
    pub fn join(self, addresses: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { join: addresses.into_iter().map(Into::into).collect(), ..self }
    }

    /// How many members must be found at the [`join`](Self::join) names before they found a
    /// cluster. It must be all that the names will stand for.
    pub fn expect(self, members: usize) -> Self {
        Self { expect: Some(members), ..self }
    }

    /// The name that members and clients must share. The default is `dev`.
    pub fn cluster_name(self, name: impl Into<String>) -> Self {
        Self { cluster_name: name.into(), ..self }
    }

    /// What members prove to each other that they have, of 16 bytes or more. It never crosses the network.
    ///
    /// With this or any other credential, no client gets in unless it is in the [`users_file`](Self::users_file).
    pub fn secret(mut self, secret: impl Into<String>) -> Self {
        self.security.secret = Some(Secret::Text(secret.into()));
        self
    }

    /// The same from a file, which is read again when it changes. The member proves the first line, and takes any.
    pub fn secret_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.security.secret = Some(Secret::File(path.into()));
        self
    }

    /// The users who may connect, with their roles, as `docs/security.md` in the repository describes. It is read
    /// again when it changes. This process's own handles need no login.
    pub fn users_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.security.users = Some(path.into());
        self
    }

    /// Speaks only TLS at its address, and to its peers.
    pub fn tls(mut self, certificates: Certificates) -> Self {
        self.security.certificates = Some(certificates);
        self
    }

    /// A second `host:port`, for clients that have no TLS. They log in as any other, and no peer gets in there.
    pub fn listen_plain(self, address: impl Into<String>) -> Self {
        Self { listen_plain: Some(address.into()), ..self }
    }

    /// Listens beyond loopback though it has no credentials. Whoever reaches it can then do anything.
    pub fn insecure(self) -> Self {
        Self { is_insecure: true, ..self }
    }

    /// Takes users' passwords beyond loopback at a port without TLS, where whoever reads the network can read them.
    /// [`insecure`](Self::insecure) allows that too.
    pub fn allow_cleartext_passwords(self) -> Self {
        Self { allows_cleartext_passwords: true, ..self }
    }

    /// Keeps this member's copy of a catalog in `store`, and not in the data directory.
    ///
    /// Give the member a data directory too. Without one the cluster takes it for a member in
    /// memory, and does not count its copy towards a receipt of `shared`.
    pub fn store(mut self, catalog: &str, store: impl LocalStore) -> Self {
        self.stores.insert(catalog.into(), UserStore::new(store));
        self
    }

    /// How many threads serve requests, unless the member runs [on the current runtime](Self::on_current_runtime).
    /// By default there is one for each core, and at least two.
    pub fn threads(self, count: NonZeroUsize) -> Self {
        Self { threads: Some(count), ..self }
    }

    /// Runs on the tokio runtime that starts the member. By default a member has threads of its
    /// own, so that a busy application cannot cost it its session.
    pub fn on_current_runtime(self) -> Self {
        Self { own_threads: false, ..self }
    }

    /// Says that the process does little else, so that `memory.max` is held against all the memory that it takes.
    pub fn owning_the_process(self) -> Self {
        Self { owns_process: true, ..self }
    }

    /// Gives a setting its value from the start, as `filbert serve --set KEY=VALUE` does. `docs/settings.md`
    /// in the repository lists them.
    ///
    /// # Errors
    /// The key is unknown, or the value does not fit it.
    pub fn set(mut self, key: &str, value: &str) -> Result<Self, StartError> {
        settings::change(&mut self.settings, key, Some(value), false).map_err(StartError::Config)?;
        Ok(self)
    }

    /// Takes the settings that are in the environment, such as `FILBERT_SESSION_LEASE` for `session.lease`.
    ///
    /// # Errors
    /// A value does not fit its setting.
    pub fn set_from_environment(self) -> Result<Self, StartError> {
        settings::keys().try_fold(self, |config, key| {
            let name = variable_for(key);
            let Some(value) = std::env::var_os(&name) else { return Ok(config) };
            config.set(key, &value.to_string_lossy()).map_err(|error| StartError::Config(format!("{name}: {error}")))
        })
    }

    /// The variables that [`set_from_environment`](Self::set_from_environment) reads.
    #[doc(hidden)]
    pub fn variables() -> impl Iterator<Item = String> {
        settings::keys().map(variable_for)
    }

    /// Whether it has any credential, so that every client must log in and every peer prove itself.
    #[doc(hidden)]
    pub fn is_locked(&self) -> bool {
        self.security.users.is_some() || self.security.knows_peers()
    }

    /// Lets the member answer SQL. The engine is `filbert_sql::DataFusion`, and every member that holds data needs one.
    pub fn sql(self, engine: impl Engine) -> Self {
        Self { sql: Some(SqlEngine(Arc::new(engine))), ..self }
    }

    #[doc(hidden)]
    pub fn seams(self, seams: Seams) -> Self {
        Self { seams, ..self }
    }

    pub(crate) fn resolve(&self) -> Settings {
        Layers::at_start(&self.settings).resolve()
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        if self.threads.is_some_and(|count| count.get() > MAX_THREADS) {
            return Err(format!("`threads` may be at most {MAX_THREADS}"));
        }
        [&self.listen]
            .into_iter()
            .chain(&self.advertise)
            .chain(&self.listen_plain)
            .chain(&self.join)
            .try_for_each(|address| check_address(address))?;
        self.stores.keys().try_for_each(|name| filbert_catalog::check_name(name))?;
        self.resolve().check()?;
        let config = MemberConfig::of(Layers::at_start(&self.settings));
        config.check()?;
        if config.persists() && self.data_dir.is_none() && self.seams.disk.is_none() {
            return Err("`persistence` needs a data directory".into());
        }
        if self.security.users.is_some() && !self.security.knows_peers() && !self.join.is_empty() {
            return Err("a member with users lets no peer in without a secret or a TLS peer name; give it one".into());
        }
        if self.listen_plain.is_some() && self.security.certificates.is_none() {
            return Err("`listen-plain` is a second port beside TLS, and this member has no TLS".into());
        }
        match self.expect {
            Some(_) if self.join.is_empty() => Err("`expect` needs a `join` list in which to find the members".into()),
            Some(0) => Err("`expect` must be at least 1".into()),
            _ if !(1..=255).contains(&self.cluster_name.len()) => {
                Err("the cluster's name must have 1 to 255 bytes".into())
            }
            _ => Ok(()),
        }
    }
}

fn variable_for(key: &str) -> String {
    format!("FILBERT_{}", key.to_uppercase().replace(['.', '-'], "_"))
}

impl Default for Config {
    fn default() -> Self {
        Self::new()
    }
}
