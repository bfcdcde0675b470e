//! `filbert dev`: a cluster of three in one process, to try things on.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use filbert::{Config, Grid};
use futures_util::future::join_all;
use serde_json::json;

use crate::{
    commands::serve::setting,
    http::Http,
    target::Target,
    ui::{output::Output, signals::Signals},
};

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    /// The first of three ports on 127.0.0.1; 0 takes any that are free
    #[arg(long, default_value_t = 5701, value_parser = clap::value_parser!(u16).range(..65_534))]
    port: u16,
    /// Where to serve the console
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:5700")]
    http: String,
    /// Keep the data in this folder
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// A setting, such as persistence=sync; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = setting)]
    settings: Vec<(String, String)>,
}

pub(crate) async fn run(flags: Flags, target: Target, output: Output) -> Result<()> {
    let name = target.cluster_name.unwrap_or("dev".into());
    let http = Http::bind(&flags.http, &Config::new()).await?;
    let mut signals = Signals::catch()?;
    let mut members = Vec::new();
    for number in 0..3 {
        let port = if flags.port == 0 { 0 } else { flags.port + number };
        let config = crate::sql::with_engine(Config::new())
            .listen(format!("127.0.0.1:{port}"))
            .cluster_name(&name)
            .join(members.iter().map(Grid::address));
        let config =
            flags.data_dir.iter().map(|it| it.join(format!("member-{}", number + 1))).fold(config, Config::data_dir);
        let config = flags.settings.iter().try_fold(config, |config, (key, value)| config.set(key, value))?;
        members.push(
            Grid::start(config.on_current_runtime()).await.context("cannot start a member (--port picks others)")?,
        );
    }
    let console = format!("http://{}", http.address());
    let addresses = Vec::from_iter(members.iter().map(Grid::address));
    http.serve(&members[0], false);
    tokio::select! {
        _ = join_all(members.iter().map(Grid::ready)) => {}
        signal = signals.next() => bail!("stopped by {signal}"),
    }
    let first = &addresses[0];
    let all = addresses.join(",");
    let mut options = if flags.port == 5701 { String::new() } else { format!(" --connect {first}") };
    options.extend((name != "dev").then(|| format!(" --cluster-name {name}")));
    let is_durable = flags.data_dir.is_some();
    let kept =
        flags.data_dir.map_or("Nothing is kept on disk".into(), |it| format!("Its files are in {}", it.display()));
    let banner = format!(
        "ready {all}\n\n\
         A cluster of three named `{name}` is running. {kept}. Ctrl-C stops it.\n\n  \
         console       {console}\n  \
         command line  filbert{options} map put carts ada 3\n  \
         Rust          filbert_client::Options::new().cluster_name(\"{name}\").connect(\"{first}\").await?\n  \
         Python        hazelcast.HazelcastClient(cluster_name=\"{name}\", cluster_members=[\"{first}\"])"
    );
    output.result(&json!({ "members": addresses, "console": console }), banner)?;
    signals.next().await;
    if is_durable {
        // The members stop together, so that none hands its data to the others first.
        join_all(members.into_iter().map(Grid::shutdown)).await;
    }
    Ok(())
}
