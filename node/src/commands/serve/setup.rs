//! Makes a member's [`Config`] out of three layers. The flags override the environment, which overrides the `--config`
//! file.

use anyhow::{Context, Result, ensure};
use filbert::{Certificates, Config};

use super::{Flags, file};
use crate::{target::TlsFiles, ui::logging};

/// Everything that `serve` needs to start.
pub(super) struct Setup {
    pub(super) config: Config,
    pub(super) http: Option<String>,
    pub(super) postgres: Option<String>,
    pub(super) log_format: logging::Format,
    /// Each is `CATALOG=URL`. They are opened once the log has started.
    pub(super) stores: Vec<String>,
}

impl Flags {
    pub(super) fn into_setup(mut self) -> Result<Setup> {
        let mut config = Config::new();
        if let Some(path) = self.config.clone() {
            let from_file = file::read(&path).and_then(|mut flags| {
                self.inherit(&mut flags);
                flags.apply(config)
            });
            config = from_file.with_context(|| path.display().to_string())?;
        }
        config = std::env::var("FILBERT_SECRET").into_iter().fold(config.set_from_environment()?, Config::secret);
        config = self.certificates()?.into_iter().fold(config, Config::tls);
        Ok(Setup {
            http: self.http.take(),
            postgres: self.postgres.take(),
            log_format: self.log_format.unwrap_or_default(),
            stores: std::mem::take(&mut self.stores),
            config: self.apply(config)?,
        })
    }

    /// Takes from the file the values that cannot be applied layer by layer, wherever the flags do not give them.
    fn inherit(&mut self, file: &mut Self) {
        let TlsFiles { tls_ca, tls_cert, tls_key, tls_peer_name } = &mut self.tls;
        for (own, other) in
            [(tls_ca, &mut file.tls.tls_ca), (tls_cert, &mut file.tls.tls_cert), (tls_key, &mut file.tls.tls_key)]
        {
            *own = own.take().or(other.take());
        }
        *tls_peer_name = tls_peer_name.take().or(file.tls.tls_peer_name.take());
        self.http = self.http.take().or(file.http.take());
        self.postgres = self.postgres.take().or(file.postgres.take());
        self.log_format = self.log_format.or(file.log_format);
        self.tls_mutual |= file.tls_mutual;
        self.stores.splice(..0, file.stores.drain(..));
    }

    fn certificates(&self) -> Result<Option<Certificates>> {
        let TlsFiles { tls_ca: Some(authorities), tls_cert: Some(own), tls_key: Some(key), tls_peer_name } = &self.tls
        else {
            ensure!(
                self.tls == TlsFiles::default() && !self.tls_mutual,
                "TLS needs all of --tls-cert, --tls-key and --tls-ca"
            );
            return Ok(None);
        };
        let certificates = tls_peer_name.iter().fold(Certificates::new(own, key, authorities), Certificates::peer_name);
        Ok(Some(if self.tls_mutual { certificates.mutual() } else { certificates }))
    }

    /// Sets in `config` what these flags name, and leaves the rest.
    pub(crate) fn apply(self, mut config: Config) -> Result<Config> {
        config = self.secret_file.into_iter().fold(config, Config::secret_file);
        config = self.users.into_iter().fold(config, Config::users_file);
        config = self.threads.into_iter().fold(config, Config::threads);
        config = self.listen_plain.into_iter().fold(config, Config::listen_plain);
        if self.insecure {
            config = config.insecure();
        }
        if self.allow_cleartext_passwords {
            config = config.allow_cleartext_passwords();
        }
        if let Some(name) = self.name {
            config = config.set("name", &name)?;
        }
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
