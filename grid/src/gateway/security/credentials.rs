//! A member's credentials: where they are, and what was last read there.

use std::{fmt, fs, io, path::PathBuf, sync::Arc};

use filbert_io::tls::about;
use ring::hmac;
use xxhash_rust::xxh3::Xxh3;

use super::{Certificates, certificates::Tls, users::Users};

/// In bytes. Whoever overhears one proof can try guesses against it offline.
const MIN_SECRET: usize = 16;

#[derive(Clone, Debug, Default)]
pub(crate) struct CredentialSources {
    pub(crate) secret: Option<Secret>,
    pub(crate) users: Option<PathBuf>,
    pub(crate) certificates: Option<Certificates>,
}

#[derive(Clone)]
pub(crate) enum Secret {
    Text(String),
    File(PathBuf),
}

pub(super) struct Credentials {
    /// This member proves that it has the first, and accepts a peer's proof of any.
    pub(super) secrets: Vec<hmac::Key>,
    /// `None` means that no login is needed. Once any credential is set this is `Some`, even with no users.
    pub(super) users: Option<Arc<Users>>,
    pub(super) tls: Option<Arc<Tls>>,
}

impl CredentialSources {
    pub(crate) fn knows_peers(&self) -> bool {
        self.secret.is_some() || self.certificates.as_ref().is_some_and(|it| it.peer_name.is_some())
    }

    pub(super) fn read(&self) -> io::Result<Credentials> {
        Ok(Credentials { secrets: self.secrets()?, users: self.users()?, tls: self.tls()? })
    }

    /// Also returns the first fault. A file that is wrong keeps its old contents while the others are taken, so a
    /// broken certificate does not keep a removed user in.
    pub(super) fn read_again(&self, old: &Credentials) -> (Credentials, Option<String>) {
        let secrets = self.secrets();
        let users = self.users();
        let tls = self.tls();
        let fault = secrets.as_ref().err().or(users.as_ref().err()).or(tls.as_ref().err()).map(io::Error::to_string);
        let keys = Credentials {
            secrets: secrets.unwrap_or_else(|_| old.secrets.clone()),
            users: users.unwrap_or_else(|_| old.users.clone()),
            tls: tls.unwrap_or_else(|_| old.tls.clone()),
        };
        (keys, fault)
    }

    fn secrets(&self) -> io::Result<Vec<hmac::Key>> {
        self.secret.as_ref().map_or(Ok(Vec::new()), Secret::read)
    }

    fn users(&self) -> io::Result<Option<Arc<Users>>> {
        let Some(path) = &self.users else { return Ok(self.knows_peers().then(Arc::default)) };
        let text = fs::read_to_string(path).map_err(|error| about(path, error))?;
        Ok(Some(Users::parse(&text).map_err(|why| about(path, why))?.into()))
    }

    fn tls(&self) -> io::Result<Option<Arc<Tls>>> {
        self.certificates.as_ref().map(|it| it.read().map(Arc::new)).transpose()
    }

    /// A hash of the files' contents, since a mounted secret can change and keep its times. `None` if there is no file.
    pub(super) fn fingerprint(&self) -> Option<u128> {
        let secret = if let Some(Secret::File(path)) = &self.secret { Some(path) } else { None };
        let mut files = secret
            .into_iter()
            .chain(&self.users)
            .chain(self.certificates.iter().flat_map(Certificates::files))
            .peekable();
        files.peek()?;
        let mut hash = Xxh3::new();
        files.for_each(|path| hash.update(&fs::read(path).unwrap_or_default()));
        Some(hash.digest128())
    }
}

impl Secret {
    fn read(&self) -> io::Result<Vec<hmac::Key>> {
        let text = match self {
            Self::Text(text) => text.clone(),
            Self::File(path) => fs::read_to_string(path).map_err(|error| about(path, error))?,
        };
        let lines = Vec::from_iter(text.lines().map(str::trim).filter(|line| !line.is_empty()));
        if lines.is_empty() || lines.iter().any(|line| line.len() < MIN_SECRET) {
            let why = format!("a secret needs at least {MIN_SECRET} bytes; `openssl rand -hex 32` makes one");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, why));
        }
        Ok(lines.iter().map(|line| hmac::Key::new(hmac::HMAC_SHA256, line.as_bytes())).collect())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(_) => f.write_str("Text(..)"),
            Self::File(path) => f.debug_tuple("File").field(path).finish(),
        }
    }
}
