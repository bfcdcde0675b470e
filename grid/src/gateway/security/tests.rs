use filbert_protocol::{
    AdminOp, BackupOp, CatalogOp, ConfigureOp, DirectoryOp, Kind, MapOp, Request, RingOp, Section, SetOp, Structure,
    TenancyOp,
};
use ring::hmac;
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

use super::{users::Users, *};

fn keys(secrets: &[&str]) -> Vec<hmac::Key> {
    secrets.iter().map(|secret| hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes())).collect()
}

#[tokio::test]
async fn a_proof_holds_only_between_those_who_share_the_diallers_first_secret() {
    for (dialler, answerer, holds) in
        [(&["a"][..], &["b", "a"][..], true), (&["a", "b"], &["b"], false), (&["a"], &[], false)]
    {
        let ((mut near, mut far), dialler, answerer) = (duplex(256), keys(dialler), keys(answerer));
        let take = async {
            far.read_exact(&mut [0; 3]).await?;
            proof::take(&mut far, &answerer).await
        };
        let (given, taken) = tokio::join!(proof::give(&mut near, &dialler), take);
        assert_eq!((given.is_ok(), taken.is_ok()), (holds, holds));
    }
}

#[tokio::test]
async fn a_dialler_is_not_fooled_by_an_echo_of_its_own_proof() {
    let (mut near, mut far) = duplex(256);
    let echo = async {
        let mut block = [0; 32];
        far.read_exact(&mut [0; 3]).await.unwrap();
        for _ in 0..2 {
            far.read_exact(&mut block).await.unwrap();
            far.write_all(&block).await.unwrap();
        }
    };
    let secret = keys(&["a"]);
    let (given, ()) = tokio::join!(proof::give(&mut near, &secret), echo);
    assert_eq!(given.unwrap_err().kind(), io::ErrorKind::PermissionDenied);
}

#[test]
fn a_role_holds_under_every_name_that_a_structure_has() {
    let users =
        Users::parse("[ada]\nrole = 'admin'\nroles = { 'pay*' = 'none', docs = 'read-only', 'group:x' = 'none' }");
    let account = users.unwrap().principal_of("ada").unwrap().0.unwrap();
    let admit = |request| account.admit(request, |_| false);
    let structure = |name: &str| Structure::new(Kind::Map, &name.into());
    let settings = vec![("ttl".into(), "1s".into())];
    let expiring =
        Section { kind: Kind::Map, name: "carts".into(), settings, limit_per_member: None, indexes: Vec::new() };
    for forbidden in [
        Request::Map("payroll".into(), MapOp::Size),
        Request::Map("catalog:payroll".into(), MapOp::Size),
        Request::Map(Structure::replicated("payroll"), MapOp::Size),
        Request::Map("/hz/payroll".into(), MapOp::Size),
        Request::Ring(Structure::event_journal_of(&Structure::replicated("payroll")), RingOp::Size),
        // It would reach every `carts@KEY`, which this user need not have a role for.
        Request::Configure(ConfigureOp::Add { section: Box::new(expiring) }),
        Request::Catalog("docs".into(), CatalogOp::Verify { cursor: None }),
        Request::Set(Structure::DIRECTORY, SetOp::Items),
        Request::Directory(DirectoryOp::Destroy { structure: structure("docs") }),
        Request::Backup(BackupOp::Definitions),
        Request::Tenancy("@x".into(), TenancyOp::NewThreadId),
    ] {
        assert_eq!(admit(forbidden.clone()).unwrap_err().kind(), ErrorKind::Forbidden, "{forbidden:?}");
    }
    assert!(admit(Request::Admin(AdminOp::AcceptLoss)).is_ok());
    let create = |names: &[&str]| {
        Request::Directory(DirectoryOp::CreateAll { structures: names.iter().map(|name| structure(name)).collect() })
    };
    let only_carts = Request::Directory(DirectoryOp::Create { structure: structure("carts") });
    assert_eq!(admit(create(&["docs", "carts"])), Ok(only_carts));
}

#[test]
fn a_mistake_in_the_file_of_users_is_named_and_not_quoted() {
    for (text, reason) in [
        ("[ada]\npassword = 'hunter2'", "must be a hash"),
        ("[a]\n[b]\nrole = 'hunter2'", "line 3"),
        ("ada = 'hunter2'", "line 1"),
    ] {
        let error = Users::parse(text).err().unwrap();
        assert!(error.contains(reason) && !error.contains("hunter2"), "{error}");
    }
}
