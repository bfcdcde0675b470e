//! From the flags, and the environment and the file beneath them, to a member's [`Config`].

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use filbert::Config;

use super::file;

#[derive(Debug, Default, PartialEq, clap::Args)]
pub(crate) struct Flags {
    /// Where to serve clients and peers [default: 127.0.0.1:5701]
    #[arg(long, value_name = "ADDR")]
    pub(super) listen: Option<String>,
    /// Where others reach this member, if not where it listens
    #[arg(long, value_name = "ADDR")]
    pub(super) advertise: Option<String>,
    /// Where to keep its identity and catalogs; without it, nothing is kept on disk
    #[arg(long, value_name = "DIR")]
    pub(super) data_dir: Option<PathBuf>,
    /// Where to look for the cluster; members that are all on one list found it together
    #[arg(long, value_name = "ADDR,...", value_delimiter = ',')]
    pub(super) join: Vec<String>,
    /// How many members the --join names must stand for before they found a cluster
    #[arg(long, value_name = "N")]
    pub(super) expect: Option<usize>,
    /// The flag is a global one, which the caller fills in.
    #[arg(skip)]
    pub(super) cluster_name: Option<String>,
    /// Where to serve HTTP (not supported yet)
    #[arg(long, value_name = "ADDR")]
    pub(super) http: Option<String>,
    /// A TOML file with these flags and the settings as keys; flags override it
    #[arg(long, value_name = "FILE")]
    pub(super) config: Option<PathBuf>,
    /// A setting, such as backups=2 or session.lease=5s; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = setting)]
    pub(super) settings: Vec<(String, String)>,
}

impl Flags {
    pub(super) fn into_config(self) -> Result<Config> {
        let mut config = Config::new();
        if let Some(path) = &self.config {
            let from_file = file::read(path).and_then(|flags| flags.apply(config));
            config = from_file.with_context(|| path.display().to_string())?;
        }
        self.apply(config.set_from_environment()?)
    }

    /// Changes what these flags name, and leaves the rest.
    fn apply(self, mut config: Config) -> Result<Config> {
        ensure!(self.http.is_none(), "--http is not supported yet");
        if let Some(address) = self.listen {
            config = config.listen(address);
        }
        if let Some(address) = self.advertise {
            config = config.advertise(address);
        }
        if let Some(path) = self.data_dir {
            config = config.data_dir(path);
        }
        if !self.join.is_empty() {
            config = config.join(self.join.iter().map(|address| address.trim()));
        }
        if let Some(members) = self.expect {
            config = config.expect(members);
        }
        if let Some(name) = self.cluster_name {
            config = config.cluster_name(name);
        }
        Ok(self.settings.iter().try_fold(config, |config, (key, value)| config.set(key, value))?)
    }
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("it must have the form KEY=VALUE")
}
