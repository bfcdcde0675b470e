//! More requests wait than a connection, or a link between members, has room for.

use std::time::Duration;

use filbert::{ErrorKind, Options};
use futures_util::{StreamExt, stream::FuturesUnordered};

use crate::{cluster, config, eventually, in_time};

/// A connection has room for seven of these, and a link for fifteen.
const ITEM_BYTES: usize = 16 << 20;

#[tokio::test(flavor = "multi_thread")]
async fn those_that_wait_hold_up_nobody_and_each_has_its_turn() {
    let holder = cluster(1).await.remove(0);
    let lite = filbert::Grid::start(config().join([holder.address()]).set("lite", "true").unwrap()).await.unwrap();
    lite.ready().await;
    let full = holder.queue::<Vec<u8>>("full");
    full.set_capacity(1).await.unwrap();
    full.put(&vec![0]).await.unwrap();

    // Each has one connection, by way of the member that holds nothing.
    let (mut clients, mut puts) = (Vec::new(), FuturesUnordered::new());
    for count in [8, 5, 5] {
        let options = Options::new().route_to_owners(false).timeout(Duration::from_secs(5));
        let client = options.connect(lite.address()).await.unwrap();
        for queue in std::iter::repeat_n(client.queue::<Vec<u8>>("full"), count) {
            puts.push(tokio::spawn(async move { queue.put(&vec![1; ITEM_BYTES]).await }));
        }
        clients.push(client);
    }
    let probe = clients[0].queue::<Vec<u8>>("full");
    let refusal = async || probe.offer(&vec![2; ITEM_BYTES], Duration::from_millis(1)).await.err().map(|it| it.kind());
    eventually(async || refusal().await == Some(ErrorKind::Unavailable)).await;
    // The first client's takes are what its own puts wait for.
    for _ in 0..puts.len() {
        for client in &clients {
            assert_eq!(in_time(client.map::<u8, u8>("other").get(&1)).await, Ok(None));
        }
        in_time(clients[0].queue::<Vec<u8>>("full").take()).await.unwrap();
        in_time(puts.next()).await.unwrap().unwrap().unwrap();
    }
    assert_eq!(full.size().await, Ok(1));
}
