use std::{collections::BTreeMap, path::PathBuf, str::FromStr, sync::Arc, time::Duration};

use filbert_client::internal::check_address;
use filbert_protocol::Name;

use crate::{
    StartError, catalog,
    cluster::Feature,
    env::Seams,
    partition::JournalSettings,
    persistence::{Mode, Rules},
    store::LocalStore,
};

const MAX_BACKUPS: u8 = 3;
/// A shorter lease would lapse in every election.
const LEASES: std::ops::RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(600);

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
    pub(crate) zone: Option<String>,
    pub(crate) lite: bool,
    pub(crate) backups: u8,
    pub(crate) min_copies: usize,
    pub(crate) reset_on_loss: bool,
    pub(crate) persistence: Option<Rules>,
    pub(crate) journal: JournalSettings,
    pub(crate) rebalance_delay: Duration,
    pub(crate) withheld: Vec<Feature>,
    pub(crate) lease: Duration,
    pub(crate) timeout: Duration,
    pub(crate) report_leases: bool,
    pub(crate) max_report_leases: usize,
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
            zone: None,
            lite: false,
            backups: 1,
            min_copies: 1,
            reset_on_loss: false,
            persistence: None,
            journal: JournalSettings { flush_interval: Duration::from_millis(100), slack: 64 << 20 },
            rebalance_delay: Duration::ZERO,
            withheld: Vec::new(),
            lease: Duration::from_secs(2),
            timeout: Duration::from_secs(10),
            report_leases: true,
            max_report_leases: 4,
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

    /// Changes a setting, as `filbert serve --set KEY=VALUE` does.
    ///
    /// | key | default | meaning |
    /// | --- | --- | --- |
    /// | `backups` | `1` | Synchronous copies besides the primary, 0 to 3. The cluster keeps the most that any live member asks for. |
    /// | `min-copies` | `1` | This member's partitions refuse writes while they have fewer in-sync copies. |
    /// | `on-partition-loss` | `wait` | `reset`, if every live member says so, restarts a lost partition empty at once. |
    /// | `persistence` | the cluster's, at first `none` | `sync` acknowledges a write once every copy has it on disk; `async` writes it soon after. |
    /// | `structure.PATTERN.persistence` | | The same, for the names that match. `*` stands for anything. |
    /// | `journal.flush-interval` | `100ms` | How soon an `async` write goes to disk, 1ms to 1m. |
    /// | `journal.slack` | `64MiB` | The room that the journal sets aside, and the garbage that it keeps at any size. |
    /// | `rebalance.delay` | `0s` | How long the others wait for this member before they make its copies anew. |
    /// | `features.withheld` | none | Features, separated by commas, that this member does not announce. |
    /// | `zone` | none | Copies of a partition go to different zones where they can. |
    /// | `lite` | `false` | `true` holds no partitions. It still keeps catalogs. |
    /// | `session.lease` | `2s` | How long this member may be silent before the others take over, 1s to 10m. |
    /// | `timeout` | `10s` | How long an operation through an embedded peer keeps trying. |
    /// | `merge.report-leases` | `true` | `false` sends and takes full reports of a catalog without a lease. |
    /// | `merge.max-report-leases` | `4` | How many full reports this member reads at once, 1 to 1000. |
    ///
    /// # Errors
    /// The key is unknown, or the value does not fit it.
    pub fn set(mut self, key: &str, value: &str) -> Result<Self, StartError> {
        let unfit = |expected: &str| StartError::Config(format!("`{key}` must be {expected}, not `{value}`"));
        let duration = || humantime::parse_duration(value).ok();
        let mode = || Mode::parse(value).ok_or_else(|| unfit("`none`, `async` or `sync`"));
        let pattern = key.strip_prefix("structure.").and_then(|rest| rest.strip_suffix(".persistence"));
        match key {
            "persistence" => self.persistence.get_or_insert_default().default = mode()?,
            _ if let Some(pattern) = pattern => {
                _ = self.persistence.get_or_insert_default().patterns.insert(pattern.into(), mode()?)
            }
            "journal.flush-interval" => {
                let fits = |interval: &Duration| (1..=60_000).contains(&interval.as_millis());
                self.journal.flush_interval = duration().filter(fits).ok_or_else(|| unfit("from 1ms to 1m"))?
            }
            "journal.slack" => {
                let bytes = value.parse().ok().map(|size: bytesize::ByteSize| size.as_u64());
                self.journal.slack = bytes
                    .filter(|bytes| (4 << 10..=64 << 30).contains(bytes))
                    .ok_or_else(|| unfit("from 4KiB to 64GiB"))?
            }
            "rebalance.delay" => {
                let fits = |delay: &Duration| delay.as_secs() <= 30 * 86_400;
                self.rebalance_delay = duration().filter(fits).ok_or_else(|| unfit("from 0s to 30days"))?
            }
            "features.withheld" => {
                let feature = |name: &str| Feature::ALL.into_iter().find(|feature| feature.name() == name.trim());
                let features = value.split_terminator(',').map(feature).collect::<Option<_>>();
                self.withheld = features.ok_or_else(|| unfit("among `differences` and `persistence`"))?
            }
            "backups" => self.backups = within(value, 0..=MAX_BACKUPS).ok_or_else(|| unfit("from 0 to 3"))?,
            "min-copies" => self.min_copies = within(value, 1..=4).ok_or_else(|| unfit("from 1 to 4"))?,
            "on-partition-loss" if matches!(value, "wait" | "reset") => self.reset_on_loss = value == "reset",
            "on-partition-loss" => return Err(unfit("`wait` or `reset`")),
            "zone" => self.zone = Some(value.into()).filter(|_| !value.is_empty()),
            "lite" => self.lite = switch(value).ok_or_else(|| unfit("`true` or `false`"))?,
            "session.lease" => {
                self.lease = duration().filter(|d| LEASES.contains(d)).ok_or_else(|| unfit("from 1s to 10m"))?
            }
            "timeout" => {
                self.timeout = duration().filter(|d| d.as_secs() <= 86_400).ok_or_else(|| unfit("from 0s to 24h"))?
            }
            "merge.report-leases" => self.report_leases = switch(value).ok_or_else(|| unfit("`true` or `false`"))?,
            "merge.max-report-leases" => {
                self.max_report_leases = within(value, 1..=1000).ok_or_else(|| unfit("from 1 to 1000"))?
            }
            _ => {
                let known = "backups, min-copies, on-partition-loss, persistence, structure.PATTERN.persistence, \
                             journal.flush-interval, journal.slack, rebalance.delay, features.withheld, \
                             zone, lite, session.lease, timeout, \
                             merge.report-leases and merge.max-report-leases";
                return Err(StartError::Config(format!("there is no setting `{key}`; the settings are {known}")));
            }
        }
        Ok(self)
    }

    #[doc(hidden)]
    pub fn seams(self, seams: Seams) -> Self {
        Self { seams, ..self }
    }

    pub(crate) fn persists(&self) -> bool {
        self.persistence.as_ref().is_some_and(|rules| !rules.are_empty())
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        [&self.listen]
            .into_iter()
            .chain(&self.advertise)
            .chain(&self.join)
            .try_for_each(|address| check_address(address))?;
        self.stores.keys().try_for_each(|name| catalog::check_name(name))?;
        if self.min_copies > usize::from(self.backups) + 1 {
            return Err(format!(
                "`min-copies` is {}, but {} backups never make that many",
                self.min_copies, self.backups
            ));
        }
        if self.persists() && self.data_dir.is_none() && self.seams.disk.is_none() {
            return Err("`persistence` needs a data directory".into());
        }
        if self.persists() && self.reset_on_loss {
            return Err("`on-partition-loss = reset` would throw away what `persistence` keeps; choose one".into());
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

fn switch(text: &str) -> Option<bool> {
    match text {
        "true" | "on" => Some(true),
        "false" | "off" => Some(false),
        _ => None,
    }
}

fn within<T: FromStr + PartialOrd>(text: &str, range: std::ops::RangeInclusive<T>) -> Option<T> {
    text.parse().ok().filter(|number| range.contains(number))
}
