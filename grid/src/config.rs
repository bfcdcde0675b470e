use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use filbert_client::internal::check_address;
use filbert_protocol::Name;

use crate::{
    StartError, catalog,
    env::Seams,
    settings::{self, Layer, Layers, Settings},
    store::LocalStore,
};

/// How a member starts. The default is a cluster of one, in memory, at `127.0.0.1:5701`.
///
/// ```
/// let config = filbert::Config::new()
///     .listen("10.0.0.1:5701")
///     .join(["10.0.0.1:5701", "10.0.0.2:5701", "10.0.0.3:5701"])
///     .data_dir("/var/lib/filbert")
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
    pub(crate) settings: Layer,
    pub(crate) stores: BTreeMap<Name, Arc<dyn LocalStore>>,
    pub(crate) own_threads: bool,
    pub(crate) seams: Seams,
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
            settings: Layer::new(),
            stores: BTreeMap::new(),
            own_threads: true,
            seams: Seams::default(),
        }
    }

    /// The `host:port` at which to serve clients and peers. Port 0 takes any that is free.
    pub fn listen(self, address: impl Into<String>) -> Self {
        Self { listen: address.into(), ..self }
    }

    /// The `host:port` at which others reach this member, if not the one that it listens on.
    pub fn advertise(self, address: impl Into<String>) -> Self {
        Self { advertise: Some(address.into()), ..self }
    }

    /// Where to keep this member's identity, control log, catalogs and journal. Without one, nothing is
    /// written to disk, and each start is a new member.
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

    /// Keeps this member's copy of a catalog in `store`, and not in the data directory.
    ///
    /// Give the member a data directory too. Without one the cluster takes it for a member in
    /// memory, and does not count its copy towards a receipt of `shared`.
    pub fn store(mut self, catalog: &str, store: impl LocalStore) -> Self {
        self.stores.insert(catalog.into(), Arc::new(store));
        self
    }

    /// Runs on the tokio runtime that starts the member. By default a member has threads of its
    /// own, so that a busy application cannot cost it its session.
    pub fn on_current_runtime(self) -> Self {
        Self { own_threads: false, ..self }
    }

    /// Gives a setting its value from the start, as `filbert serve --set KEY=VALUE` does. `docs/settings.md`
    /// in the repository lists them.
    ///
    /// # Errors
    /// The key is unknown, or the value does not fit it.
    pub fn set(mut self, key: &str, value: &str) -> Result<Self, StartError> {
        settings::change(&mut self.settings, (key, Some(value)), false).map_err(StartError::Config)?;
        Ok(self)
    }

    /// Takes the settings that are in the environment, such as `FILBERT_SESSION_LEASE` for `session.lease`.
    ///
    /// # Errors
    /// A value does not fit its setting.
    pub fn set_from_environment(self) -> Result<Self, StartError> {
        settings::keys().try_fold(self, |config, key| {
            let name = format!("FILBERT_{}", key.to_uppercase().replace(['.', '-'], "_"));
            let Some(value) = std::env::var_os(&name) else { return Ok(config) };
            config.set(key, &value.to_string_lossy()).map_err(|error| StartError::Config(format!("{name}: {error}")))
        })
    }

    #[doc(hidden)]
    pub fn seams(self, seams: Seams) -> Self {
        Self { seams, ..self }
    }

    pub(crate) fn resolve(&self) -> Settings {
        Layers::at_start(&self.settings).resolve()
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        [&self.listen]
            .into_iter()
            .chain(&self.advertise)
            .chain(&self.join)
            .try_for_each(|address| check_address(address))?;
        self.stores.keys().try_for_each(|name| catalog::check_name(name))?;
        self.resolve().check()?;
        if self.resolve().persists() && self.data_dir.is_none() && self.seams.disk.is_none() {
            return Err("`persistence` needs a data directory".into());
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

impl Default for Config {
    fn default() -> Self {
        Self::new()
    }
}
