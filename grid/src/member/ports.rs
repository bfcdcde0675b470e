//! Binds a member's ports, and checks that none is open to strangers.

use std::net::SocketAddr;

use filbert_io::{Host, Listener};

use super::{Config, StartError};

pub(super) struct Ports {
    pub(super) main: BoundPort,
    /// The one beside TLS, for clients alone.
    pub(super) plain: Option<BoundPort>,
}

pub(super) struct BoundPort {
    pub(super) listener: Box<dyn Listener>,
    /// The address to give others.
    pub(super) address: String,
}

impl Ports {
    pub(super) async fn bind(host: &Host, config: &Config) -> Result<Self, StartError> {
        let bind = async |address: &String, has_tls: bool| {
            let unusable = |error| StartError::Listen(address.clone(), error);
            let check = |bound| config.check_port(bound, has_tls);
            // Where a name leads shows only once it is bound, so an address is checked both before and after.
            address.parse().map_or(Ok(()), check)?;
            let listener = host.network().listen(address).await.map_err(unusable)?;
            let bound = listener.address().map_err(unusable)?;
            check(bound).map(|()| (listener, bound))
        };
        let (listener, bound) = bind(&config.listen, config.security.certificates.is_some()).await?;
        if config.advertise.is_none() && bound.ip().is_unspecified() {
            let why = format!("others cannot dial {bound}, so `advertise` must name an address that they can");
            return Err(StartError::Config(why));
        }
        let main = BoundPort { listener, address: config.advertise.clone().unwrap_or(bound.to_string()) };
        let Some(plain) = &config.listen_plain else { return Ok(Self { main, plain: None }) };
        let (listener, bound) = bind(plain, false).await?;
        let address = match main.address.rsplit_once(':').filter(|_| bound.ip().is_unspecified()) {
            Some((advertised, _)) => format!("{advertised}:{}", bound.port()),
            None => bound.to_string(),
        };
        Ok(Self { main, plain: Some(BoundPort { listener, address }) })
    }
}

impl Config {
    /// Checks a port that has the member's TLS, if it has any: the main one, or that for HTTP.
    ///
    /// # Errors
    /// Strangers could get in there, or read users' passwords.
    #[doc(hidden)]
    pub fn check_exposure(&self, address: SocketAddr) -> Result<(), StartError> {
        self.check_port(address, self.security.certificates.is_some())
    }

    pub(crate) fn check_port(&self, address: SocketAddr, has_tls: bool) -> Result<(), StartError> {
        if self.is_insecure || address.ip().to_canonical().is_loopback() {
            return Ok(());
        }
        if !self.is_locked() {
            return Err(StartError::Config(format!(
                "anyone who reaches {address} could do anything; give the member a secret (--secret-file) and users (--users), or say --insecure"
            )));
        }
        if self.security.users.is_some() && !has_tls && !self.allows_cleartext_passwords {
            let remedy = match self.security.certificates {
                Some(_) => "keep that port on loopback",
                None => "give the member TLS (--tls-cert, --tls-key and --tls-ca)",
            };
            return Err(StartError::Config(format!(
                "passwords would cross the network to {address} in the clear; {remedy}, or say --allow-cleartext-passwords"
            )));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Certificates;

    #[test]
    fn passwords_leave_the_machine_only_in_tls_or_by_choice() {
        let refusal = |config: &Config, address: &str, has_tls| {
            config.check_port(address.parse().unwrap(), has_tls).err().map(|error| error.to_string())
        };
        let users = Config::new().users_file("users.toml");
        let tls = users.clone().tls(Certificates::new("member.pem", "member.key", "ca.pem"));
        for address in ["0.0.0.0:1", "[::]:1", "192.0.2.1:1"] {
            assert!(refusal(&users, address, false).unwrap().contains("give the member TLS"));
            assert!(refusal(&tls, address, false).unwrap().contains("--allow-cleartext-passwords"));
            assert_eq!(refusal(&tls, address, true), None);
            assert_eq!(refusal(&users.clone().allow_cleartext_passwords(), address, false), None);
            assert_eq!(refusal(&Config::new().secret("no client can log in"), address, false), None);
            assert!(
                refusal(&Config::new().allow_cleartext_passwords(), address, false).unwrap().contains("--insecure")
            );
        }
        for address in ["127.0.0.1:1", "[::1]:1", "[::ffff:127.0.0.1]:1"] {
            assert_eq!(refusal(&users, address, false), None);
        }
    }
}
