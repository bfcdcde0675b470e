use filbert::{ErrorKind, Grid, Options, StartError};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{cluster, config, eventually, in_time, traced_config};

#[tokio::test]
async fn shutdown_frees_the_port_and_the_directory_while_handles_live_on() {
    let directory = tempfile::tempdir().unwrap();
    let config = config().data_dir(directory.path());
    let first = Grid::start(config.clone()).await.unwrap();
    let (id, address, catalog) = (first.id(), first.address(), first.catalog::<u8>("c"));
    let mut events = first.map::<u8, u8>("m").watch().await.unwrap();
    catalog.put("kept", &1).await.unwrap();
    assert!(matches!(Grid::start(config.clone()).await, Err(StartError::DataDirInUse(_))));
    assert!(matches!(Grid::start(crate::config().listen(&address)).await, Err(StartError::Listen(..))));

    in_time(first.shutdown()).await;
    assert_eq!(catalog.get("kept").await.unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(in_time(events.next()).await, None);
    let other_cluster = Grid::start(config.clone().cluster_name("other")).await.unwrap_err();
    assert!(other_cluster.to_string().ends_with("it belongs to cluster `dev`, not `other`"), "{other_cluster}");

    let second = Grid::start(config).await.unwrap();
    assert_eq!((second.id(), second.catalog::<u8>("c").get("kept").await), (id, Ok(Some(1))));
}

#[tokio::test]
async fn a_stopped_member_is_freed_even_if_its_own_function_holds_a_handle_of_it() {
    for has_own_threads in [true, false] {
        let ((config, trace), directory) = (traced_config(), tempfile::tempdir().unwrap());
        let config = if has_own_threads { config } else { config.on_current_runtime() };
        let grid = Grid::start(config.data_dir(directory.path())).await.unwrap();
        grid.ready().await;
        grid.catalog::<u8>("c").put("id", &1).await.unwrap();
        let client = grid.client();
        grid.register_function("f", move |_: &mut filbert::Entry<u8, u8>, _: u8| Ok(format!("{client:?}")));

        if has_own_threads {
            in_time(grid.shutdown()).await
        } else {
            drop(grid)
        }
        eventually(async || trace.strong_count() == 0).await;
    }
}

#[tokio::test]
async fn members_that_shut_down_in_turn_leave_everything_with_the_last() {
    let mut grids = cluster(3).await;
    grids[0].map("m").put_all((0..1000_u32).map(|key| (key, key))).await.unwrap();
    let last = grids.pop().unwrap();
    for grid in grids {
        in_time(grid.shutdown()).await;
    }
    assert_eq!(last.map::<u32, u32>("m").size().await, Ok(1000));
    assert_eq!(last.status().await.unwrap().partitions.losses_accepted, 0);
}

#[tokio::test]
async fn a_wrong_cluster_name_or_garbage_is_turned_away_and_harms_nobody() {
    let grid = cluster(1).await.remove(0);
    let denied = Options::new().cluster_name("other").connect(grid.address()).await.unwrap_err();
    assert_eq!(denied.kind(), ErrorKind::Denied);
    for garbage in
        [&b"GET / HTTP/1.1\r\n\r\n"[..], b"CP2\xff\xff\xff\x7f\x00\xc0", b"FLB\x01\x00\x03\x00\x00\x00\xff\xff\xff"]
    {
        let mut socket = TcpStream::connect(grid.address()).await.unwrap();
        socket.write_all(garbage).await.unwrap();
        assert_eq!(in_time(socket.read(&mut [0])).await.unwrap_or(0), 0);
    }
    assert_eq!(filbert::connect(grid.address()).await.unwrap().map::<u8, u8>("m").size().await, Ok(0));
}

#[test]
fn a_bad_setting_is_named() {
    assert_eq!(config().set("backups", "4").unwrap_err().to_string(), "`backups` must be from 0 to 3, not `4`");
    assert!(config().set("backup", "1").unwrap_err().to_string().starts_with("there is no setting `backup`"));
}

#[tokio::test]
async fn a_client_whose_runtime_has_gone_fails_and_does_not_hang() {
    let grid = cluster(1).await.remove(0);
    let connect = Options::new().timeout(std::time::Duration::from_millis(50)).connect(grid.address());
    let on_its_own = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(connect);
    let client = tokio::task::spawn_blocking(on_its_own).await.unwrap().unwrap();
    assert_eq!(in_time(client.map::<u8, u8>("m").get(&0)).await.unwrap_err().kind(), ErrorKind::Unavailable);
}

#[tokio::test]
async fn a_service_gets_the_members_metrics() {
    let grid = Grid::start(config()).await.unwrap();
    grid.map::<u8, u8>("m").set(&1, &1).await.unwrap();
    eventually(async || grid.metrics().await.contains("\nfilbert_operations_total 1\n")).await;
    assert_eq!(grid.status().await.unwrap().traffic.operations, 1);
}
