//! What a cluster holds: its structures with their sizes, and its partitions with their load. The command line and the
//! console show the same lists.

use std::collections::BTreeMap;

use filbert::{Client, Load, PartitionStatus};
use filbert_protocol::{AdminOp, DirectoryOp, Kind, Name, Reply, Request, Structure};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

#[derive(Serialize)]
pub(crate) struct Listed {
    pub(crate) kind: &'static str,
    pub(crate) name: Name,
    pub(crate) size: Option<u64>,
}

#[derive(Serialize)]
pub(crate) struct Partition {
    #[serde(flatten)]
    pub(crate) status: PartitionStatus,
    /// `None` if its primary did not answer.
    pub(crate) load: Option<Load>,
}

pub(crate) async fn structures(client: &Client) -> filbert::Result<Vec<Structure>> {
    ask(client, DirectoryOp::List).await
}

/// Lists the structures. A size costs a request to every partition, so only the first `sized` get one.
pub(crate) async fn list(client: &Client, sized: usize) -> filbert::Result<Vec<Listed>> {
    describe(client, structures(client).await?, sized).await
}

/// The structures that have data in the partitions which are not lost.
pub(crate) async fn what_is_left(client: &Client) -> filbert::Result<Vec<Structure>> {
    ask(client, DirectoryOp::ListWhatIsLeft).await
}

async fn ask(client: &Client, op: DirectoryOp) -> filbert::Result<Vec<Structure>> {
    match client.backend().call(Request::Directory(op)).await? {
        Reply::Structures(all) => Ok(all),
        _ => Err(filbert::Error::invalid("the reply is no list of structures")),
    }
}

pub(crate) async fn describe(
    client: &Client,
    structures: Vec<Structure>,
    sized: usize,
) -> filbert::Result<Vec<Listed>> {
    let describe = |(place, Structure { kind, name }): (usize, Structure)| async move {
        let catalog = Structure::catalog_behind(&name).filter(|_| kind == Kind::Map).map(Name::from);
        let (kind, name) = catalog.map_or((kind, name), |name| (Kind::Catalog, name));
        let size = match kind {
            _ if place >= sized => None,
            Kind::Map => Some(client.map::<(), ()>(&name).size().await?),
            Kind::MultiMap => Some(client.multimap::<(), ()>(&name).size().await?),
            Kind::Set => Some(client.set::<()>(&name).size().await?),
            Kind::List => Some(client.list::<()>(&name).size().await?),
            Kind::Queue => Some(client.queue::<()>(&name).size().await?),
            Kind::Catalog => Some(client.catalog::<()>(&name).status().await?.records),
            _ => None,
        };
        Ok(Listed { kind: kind.name(), name, size })
    };
    stream::iter(Vec::from_iter(structures.into_iter().enumerate().map(describe))).buffered(4).try_collect().await
}

pub(crate) async fn partitions(client: &Client) -> filbert::Result<Vec<Partition>> {
    let Reply::Load(members) = client.backend().call(Request::Admin(AdminOp::Meters)).await? else {
        return Err(filbert::Error::invalid("the reply has no load"));
    };
    let mut loads: BTreeMap<_, _> = members.into_iter().flat_map(|member| member.hot).collect();
    let with_load = |status: PartitionStatus| Partition { load: loads.remove(&status.partition), status };
    Ok(client.partitions().await?.into_iter().map(with_load).collect())
}
