use super::*;
use crate::{Data, ErrorKind, Thread};

fn map(name: &str, op: MapOp) -> Request {
    Request::Map(name.into(), op)
}

#[test]
fn a_batch_has_a_partition_only_if_all_its_keys_share_it() {
    let partition =
        |keys: &[&str]| map("m", MapOp::GetAll { keys: keys.iter().map(|&key| key.into()).collect() }).partition();
    assert_eq!(partition(&["a", "a"]), Some(PartitionId::of_text("a")));
    assert_eq!(partition(&["a", "abc"]), None);
    assert_eq!(partition(&[]), None);
}

#[test]
fn a_map_that_stands_for_a_catalog_goes_to_the_catalog_service_with_its_limits() {
    let get = |name| map(name, MapOp::Get { key: Data::from_bytes(&vec![0; 2 << 20]) });
    assert_eq!(get("books").family(), Family::Data);
    assert_eq!(get("catalog:books").family(), Family::Catalog);
    assert_eq!(get("catalog:books").partition(), None);
    assert_eq!(get("catalog:books").check_limits().unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn a_key_lock_is_sent_again_only_if_a_repeat_can_be_recognized() {
    let retry = |reference| {
        let lock = KeyLockOp::Lock { key: "k".into(), by: Thread::NONE, lease: None, wait: Duration::ZERO, reference };
        Request::KeyLock(Structure { kind: Kind::Map, name: "m".into() }, lock).describe().retry
    };
    assert_eq!(retry(0), RetryPolicy::AtMostOnce);
    assert_eq!(retry(7), RetryPolicy::Idempotent);
}
