//! `filbert copy`: copies maps from one live cluster to another. It uses only calls that Hazelcast has too.
//!
//! A first pass copies each entry with its TTL and its Compact schemas. A second pass compares both sides.

use std::{
    collections::BTreeMap,
    env,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, bail, ensure};
use filbert::{Client, Options};
use filbert_protocol::{Cursor, Data, EntryView, MapOp, Name, PartitionId, Reply, Request, SchemaOp, Thread};
use filbert_query::Schemas;
use futures_util::future::try_join_all;
use serde::Serialize;

use crate::{
    target::{Target, TlsFiles, password_from},
    ui::output::{self, Output, counted},
};

const PAGE: u32 = 256;
const BATCH_BYTES: usize = 1 << 20;

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    /// The maps to copy. Entries that only the destination has are left there
    #[arg(value_name = "MAP", required = true)]
    maps: Vec<Name>,
    /// The source, Hazelcast or Filbert [default: --connect]
    #[arg(long, value_name = "ADDR[,ADDR]", required_unless_present = "to")]
    from: Option<String>,
    /// The destination, likewise [default: --connect]
    #[arg(long, value_name = "ADDR[,ADDR]")]
    to: Option<String>,
    #[command(flatten)]
    source: SourceFlags,
    #[command(flatten)]
    destination: DestinationFlags,
}

/// The global flags for a login and TLS, for a side that has an address of its own.
macro_rules! side_flags {
    ($type:ident, $side:literal, $heading:literal, $variable:literal) => {
        #[derive(Debug, clap::Args)]
        #[command(next_help_heading = $heading)]
        struct $type {
            /// Its cluster name [default: --cluster-name]
            #[arg(id = concat!($side, "-cluster-name"), long, value_name = "NAME")]
            cluster_name: Option<String>,
            #[arg(id = concat!($side, "-user"), long, value_name = "NAME", requires = $side)]
            #[arg(help = concat!("Log in as this user, with the password from a file, ", $variable, " or the terminal"))]
            user: Option<String>,
            /// A file whose first line is the password
            #[arg(id = concat!($side, "-password-file"), long, value_name = "FILE", requires = concat!($side, "-user"))]
            password_file: Option<PathBuf>,
            /// Use TLS, and trust the authorities in this PEM file
            #[arg(id = concat!($side, "-tls-ca"), long, value_name = "FILE", requires = $side)]
            tls_ca: Option<PathBuf>,
            /// The certificate to show
            #[arg(id = concat!($side, "-tls-cert"), long, value_name = "FILE")]
            #[arg(requires_all = [concat!($side, "-tls-ca"), concat!($side, "-tls-key")])]
            tls_cert: Option<PathBuf>,
            /// Its private key
            #[arg(id = concat!($side, "-tls-key"), long, value_name = "FILE", requires = concat!($side, "-tls-cert"))]
            tls_key: Option<PathBuf>,
            /// The DNS name in every member's certificate
            #[arg(id = concat!($side, "-tls-peer-name"), long, value_name = "NAME", requires = concat!($side, "-tls-ca"))]
            tls_peer_name: Option<String>,
        }

        impl $type {
            async fn connect(self, addresses: Option<String>, target: &Target) -> Result<Client> {
                let Self { cluster_name, user, password_file, tls_ca, tls_cert, tls_key, tls_peer_name } = self;
                let mut options = if addresses.is_some() { target.anonymous() } else { target.options()? };
                options = cluster_name.into_iter().fold(options, Options::cluster_name);
                let tls = TlsFiles { tls_ca, tls_cert, tls_key, tls_peer_name }.client_tls()?;
                options = tls.into_iter().fold(options, Options::tls);
                if let Some(user) = user {
                    let sources = concat!("--", $side, "-password-file or ", $variable);
                    let password = password_from(&user, password_file.as_deref(), env::var($variable).ok(), sources)?;
                    options = options.login(user, password);
                }
                Ok(options.connect(addresses.as_deref().unwrap_or(target.addresses())).await?)
            }
        }
    };
}

side_flags!(SourceFlags, "from", "The source", "FILBERT_FROM_PASSWORD");
side_flags!(DestinationFlags, "to", "The destination", "FILBERT_TO_PASSWORD");

#[derive(Default, Serialize)]
struct Copied {
    entries: u64,
    /// The entries that the second pass found equal on both sides.
    verified: u64,
    differing: u64,
}

/// One map in one cluster.
#[derive(Clone, Copy)]
struct RemoteMap<'a> {
    client: &'a Client,
    map: &'a Name,
}

pub(crate) async fn run(flags: Flags, target: Target, output: Output) -> Result<()> {
    let from = flags.source.connect(flags.from, &target).await.context("cannot reach the source")?;
    let to = flags.destination.connect(flags.to, &target).await.context("cannot reach the destination")?;
    // Hazelcast has no status call, so a Hazelcast cluster has no id here.
    let id = async |client: &Client| client.status().await.ok().and_then(|status| status.cluster_id);
    let source = id(&from).await;
    ensure!(source.is_none() || source != id(&to).await, "the source and the destination are the same cluster");
    let mut schemas = Schemas::default();
    let mut all = BTreeMap::new();
    for map in &flags.maps {
        let copied = copy(RemoteMap { client: &from, map }, RemoteMap { client: &to, map }, &mut schemas).await;
        let Copied { entries, verified, differing } = copied.with_context(|| format!("cannot copy `{map}`"))?;
        if entries == 0 {
            output::warn(format_args!("the source has no entries in `{map}`; is that its name?"));
        }
        let copied = counted(entries, "value");
        let verified_text = indicatif::HumanCount(verified);
        output.say(format_args!("{map}: copied {copied}, and verified {verified_text}"))?;
        all.insert(map, Copied { entries, verified, differing });
    }
    output.confirm(&all)?;
    if let Some((map, Copied { differing, .. })) = all.iter().find(|(_, copied)| copied.differing > 0) {
        bail!("`{map}` differs at {}; stop whatever writes to it, and copy again", counted(*differing, "key"));
    }
    Ok(())
}

async fn copy(from: RemoteMap<'_>, to: RemoteMap<'_>, schemas: &mut Schemas) -> Result<Copied> {
    let mut copied = Copied::default();
    let progress = output::progress_bar(None, "entries");
    from.scan(async |page| {
        // A scan does not return TTLs, and an entry view does.
        let views = try_join_all(page.into_iter().map(|(key, _)| from.view(key))).await?;
        let views = Vec::from_iter(views.into_iter().flatten());
        for data in views.iter().flat_map(|view| [&view.key, &view.value]) {
            copy_schemas(data, from.client, to.client, schemas).await?;
        }
        copied.entries += views.len() as u64;
        progress.set_position(copied.entries);
        to.store(views).await
    })
    .await?;
    from.scan(async |page| {
        let there = to.get_all(page.iter().map(|(key, _)| key.clone()).collect()).await?;
        let (same, other): (Vec<_>, Vec<_>) = page.into_iter().partition(|(key, value)| there.get(key) == Some(value));
        copied.verified += same.len() as u64;
        // An entry that has just expired is gone from the source too, or is about to be.
        for view in try_join_all(other.into_iter().map(|(key, _)| from.view(key))).await?.into_iter().flatten() {
            copied.differing += u64::from(time_left(&view).is_none_or(|left| left > Duration::from_secs(2)));
        }
        Ok(())
    })
    .await?;
    Ok(copied)
}

async fn copy_schemas(data: &Data, from: &Client, to: &Client, copied: &mut Schemas) -> Result<()> {
    while let Some(id) = copied.lacking_for(data)? {
        let fetched = from.backend().call(Request::Schema(SchemaOp::Fetch { id })).await?;
        let Reply::Schema(Some(schema)) = fetched else { bail!("the source lacks the Compact schema {}", id.0) };
        ensure!(schema.id() == id, "the source gave another Compact schema than {}", id.0);
        to.backend().call(Request::Schema(SchemaOp::Store { schema: (*schema).clone() })).await?;
        copied.insert(*schema);
    }
    Ok(())
}

fn time_left(view: &EntryView) -> Option<Duration> {
    Some(view.expires?.saturating_sub(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()))
}

impl RemoteMap<'_> {
    async fn call(self, op: MapOp) -> Result<Reply> {
        Ok(self.client.backend().call(Request::Map(self.map.clone(), op)).await?)
    }

    async fn scan(self, mut take: impl AsyncFnMut(Vec<(Data, Data)>) -> Result<()>) -> Result<()> {
        for partition in PartitionId::all() {
            let mut next = Some(Cursor::START);
            while let Some(cursor) = next {
                let page = self.call(MapOp::Scan { partition, cursor, limit: PAGE }).await?;
                let Reply::EntryPage(rest, entries) = page else { bail!("the reply to a scan is no page") };
                take(entries).await?;
                next = rest;
            }
        }
        Ok(())
    }

    async fn view(self, key: Data) -> Result<Option<EntryView>> {
        let Reply::View(view) = self.call(MapOp::View { key }).await? else { bail!("the reply is no entry view") };
        Ok(view.map(|view| *view))
    }

    async fn get_all(self, keys: Vec<Data>) -> Result<BTreeMap<Data, Data>> {
        let Reply::Entries(found) = self.call(MapOp::GetAll { keys }).await? else { bail!("the reply has no entries") };
        Ok(found.into_iter().collect())
    }

    async fn store(self, views: Vec<EntryView>) -> Result<()> {
        let mut writes = Vec::new();
        let mut batch = Vec::new();
        let mut bytes = 0;
        for view in views {
            // With a max-idle, a view does not say how much of the TTL is left.
            let ttl = if view.max_idle.is_some() { view.ttl } else { time_left(&view) };
            let EntryView { key, value, max_idle, .. } = view;
            if ttl.or(max_idle).is_some() {
                writes.push(MapOp::Set { key, value, by: Thread::NONE, ttl, max_idle });
                continue;
            }
            bytes += key.size() + value.size();
            if bytes > BATCH_BYTES {
                writes.push(MapOp::PutAll { entries: std::mem::take(&mut batch) });
                bytes = key.size() + value.size();
            }
            batch.push((key, value));
        }
        writes.push(MapOp::PutAll { entries: batch });
        try_join_all(writes.into_iter().map(|write| self.call(write))).await.map(drop)
    }
}
