//! The file of users, and the checking of their passwords.

use std::{collections::BTreeMap, io, sync::Arc};

use argon2::{
    Argon2,
    password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash},
};
use filbert_core::settings::ByName;
use filbert_io::Queue;
use filbert_protocol::{Structure, wire::Login};
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use serde::Deserialize;

use super::principal::{Account, Principal, Role};

#[derive(Default)]
pub(super) struct Users {
    by_name: BTreeMap<String, User>,
    /// Stands for every name that has no password, so that those take as long to refuse.
    nobody: PasswordCheck,
}

struct User {
    account: Arc<Account>,
    check: PasswordCheck,
}

#[derive(Default)]
struct PasswordCheck {
    /// One user's guesses wait for each other, so a flood of them puts just one ahead of anyone else's login.
    turn: tokio::sync::Mutex<()>,
    /// A quick hash of the password that last passed, so that a pool of connections pays for one slow hash.
    passed: Mutex<Option<Vec<u8>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct UserTable {
    password: Option<String>,
    #[serde(default)]
    role: Role,
    #[serde(default)]
    roles: BTreeMap<String, Role>,
}

/// A password's salted Argon2id hash, as the file of users has it.
///
/// # Errors
/// The system would not give randomness.
pub fn hash_password(password: &str) -> io::Result<String> {
    let hash = Argon2::default().hash_password(password.as_bytes());
    hash.map(|hash| hash.to_string()).map_err(|error| io::Error::other(error.to_string()))
}

impl Users {
    /// The error quotes nothing from the text but names.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let stanzas: BTreeMap<String, UserTable> = toml::from_str(text).map_err(|error| {
            let line =
                text.bytes().take(error.span().map_or(0, |span| span.start)).filter(|&byte| byte == b'\n').count();
            let roles = "`none`, `read-only`, `read-write` or `admin`";
            format!(
                "line {}: each user is a table, once, of `password`, `role` and `roles`, and a role is {roles}",
                line + 1
            )
        })?;
        let user = |(name, UserTable { password, role, roles }): (String, UserTable)| {
            let is_argon2 = |text: &String| {
                text.starts_with("$argon2") && PasswordHash::new(text).is_ok_and(|it| it.hash.is_some())
            };
            if !password.iter().all(is_argon2) {
                return Err(format!("the password of `{name}` must be a hash, as `filbert user` makes"));
            }
            let is_inner = |it: &&String| Structure::catalog_behind(it).is_some() || Structure::given_name(it) != **it;
            if let Some(pattern) = roles.keys().find(is_inner) {
                return Err(format!("`{pattern}` of `{name}` would match nothing; a role goes by the bare name"));
            }
            let account = Account { name: name.clone(), password, roles: ByName { default: role, patterns: roles } };
            Ok((name, User { account: Arc::new(account), check: PasswordCheck::default() }))
        };
        Ok(Self { by_name: stanzas.into_iter().map(user).collect::<Result<_, _>>()?, nobody: PasswordCheck::default() })
    }

    pub(super) fn principal_of(&self, name: &str) -> Option<Principal> {
        self.by_name.get(name).map(|user| Principal(Some(user.account.clone())))
    }

    pub(super) fn still_have(&self, principal: &Principal) -> bool {
        principal.0.as_ref().is_some_and(|account| self.principal_of(&account.name).as_ref() == Some(principal))
    }

    pub(super) async fn by_password(&self, Login { user, password }: &Login, worker: &Queue) -> Option<Principal> {
        let password = password.clone();
        let with_hash = self.by_name.get(user).and_then(|user| Some((user, user.account.password.clone()?)));
        let Some((User { account, check }, hash)) = with_hash else {
            let _turn = self.nobody.turn.lock().await;
            return worker.run(move || hash_password(&password)).await.and(None);
        };
        // Salted by the slow hash, so the time of this comparison says nothing to whoever lacks that.
        let quick = digest(&SHA256, format!("{hash}{password}").as_bytes()).as_ref().to_vec();
        let has_passed = || check.passed.lock().as_ref() == Some(&quick);
        if !has_passed() {
            let _turn = check.turn.lock().await;
            let verify = move || {
                PasswordHash::new(&hash)
                    .is_ok_and(|it| Argon2::default().verify_password(password.as_bytes(), &it).is_ok())
            };
            if !has_passed() && !worker.run(verify).await? {
                return None;
            }
            *check.passed.lock() = Some(quick.clone());
        }
        Some(Principal(Some(account.clone())))
    }
}
