//! Lists, search and conditional writes in a catalog.

use std::time::Duration;

use filbert::{
    Catalog, Document, ErrorKind, Expect,
    query::{Aggregate, field},
};
use futures_util::{TryStreamExt, future::join_all};
use serde_json::{Value, json};

use crate::{both_ways, cluster, in_time};

const WAIT: Duration = Duration::from_secs(30);

#[tokio::test]
async fn records_are_listed_and_searched_alike_with_an_index_and_without() {
    both_ways(async |name, actor, observer| {
        let (catalog, copy) = (actor.catalog::<Value>(name), observer.catalog::<Value>(name));
        catalog
            .put_all((0..3000).map(|n| (format!("{}/{n:04}", n % 3), json!({ "n": n, "tens": n / 10 }))))
            .await
            .unwrap();
        actor.catalog::<Document>(name).put("1/xml", &Document::new("<n>5</n>")).await.unwrap();
        copy.converged(WAIT).await.unwrap();
        let ids = async |listing: filbert::Listing<Value>| listing.ids().try_collect::<Vec<_>>().await.unwrap();
        assert_eq!(ids(copy.range("0/2994"..="1/0001")).await, ["0/2994", "0/2997", "1/0001"]);
        assert_eq!(ids(copy.range(..).prefix("1/")).await.len(), 1001);
        assert_eq!(copy.get_many(["2/0002", "absent"]).await.unwrap(), [Some(json!({ "n": 2, "tens": 0 })), None]);

        let found = async || ids(copy.range(..).prefix("1/").filter(&field("tens").eq(7))).await;
        assert_eq!(found().await, ["1/0070", "1/0073", "1/0076", "1/0079"]);
        catalog.add_hash_index("tens").await.unwrap();
        copy.add_sorted_index("n").await.unwrap();
        assert_eq!(found().await, ["1/0070", "1/0073", "1/0076", "1/0079"]);
        catalog.remove_all(["1/0070", "1/0073"]).await.unwrap();
        catalog
            .put_all([("1/0076".into(), json!({ "tens": 8 })), ("1/new".into(), json!({ "tens": 7 }))])
            .await
            .unwrap();
        copy.converged(WAIT).await.unwrap();
        assert_eq!(found().await, ["1/0079", "1/new"]);
        assert_eq!(copy.matching(&field("n").lt(100)).aggregate(&Aggregate::count()).await, Ok(97));
    })
    .await;
}

#[tokio::test]
async fn editors_at_three_keepers_lose_no_update_and_make_no_conflict() {
    let grids = cluster(3).await;
    let catalogs = Vec::from_iter(grids.iter().map(|grid| grid.catalog::<u32>("c")));
    catalogs[0].put("count", &0).await.unwrap();
    for catalog in &catalogs {
        crate::eventually(async || catalog.get("count").await == Ok(Some(0))).await;
        catalog.converged(WAIT).await.unwrap();
    }
    let raise = async |catalog: &Catalog<u32>| {
        let mut raised = 0;
        while raised < 30 {
            let read = catalog.read("count").await.unwrap();
            match catalog.put_if("count", &(read.record.unwrap() + 1), Expect::revision(read.revision)).await {
                Ok(_) => raised += 1,
                Err(error) => assert_eq!(error.kind(), ErrorKind::PreconditionFailed, "{error}"),
            }
        }
    };
    in_time(join_all(catalogs.iter().chain(&catalogs).map(raise))).await;
    for catalog in &catalogs {
        assert_eq!((catalog.converged(WAIT).await.unwrap().conflicts, catalog.get("count").await), (0, Ok(Some(180))));
    }
}

#[tokio::test]
async fn a_follower_gets_each_change_as_it_comes() {
    both_ways(async |name, actor, observer| {
        let mut changes = observer.catalog::<Document>(name).changes(None).follow();
        let document = Document::of_type([0x89, 0], "image/png").unwrap();
        let catalog = actor.catalog::<Document>(name);
        let (change, written) = tokio::join!(changes.next(), catalog.put_if("a", &document, Expect::anything()));
        let current = change.unwrap().unwrap().current;
        assert_eq!((current.record, current.revision), (Some(document), written.unwrap().revision));
    })
    .await;
}

#[tokio::test]
async fn a_client_that_does_not_route_turns_from_a_witness_to_its_next_address() {
    let keeper = cluster(1).await.remove(0);
    let config = crate::config().join([keeper.address()]).set("witness", "true").unwrap();
    let witness = filbert::Grid::start(config).await.unwrap();
    in_time(witness.ready()).await;
    keeper.catalog::<u8>("c").put("id", &1).await.unwrap();
    let get = async |addresses: String| {
        let client = filbert::Options::new().route_to_owners(false).connect(addresses).await.unwrap();
        client.catalog::<u8>("c").get("id").await.map_err(|error| error.kind())
    };
    assert_eq!(get(format!("{},{}", witness.address(), keeper.address())).await, Ok(Some(1)));
    assert_eq!(get(witness.address()).await, Err(ErrorKind::Unsupported));
}
