//! `filbert lock`: runs a command while holding a lock, and lists and releases locks.
//!
//! The command must not outlive the lock. It runs as a [`Job`], whose whole process group is stopped if the lock is
//! lost.

use std::{ffi::OsString, time::Duration};

use anyhow::{Result, bail, ensure};
use clap::Subcommand;
use filbert::{Client, ErrorKind, FencingToken, LockGuard};
use filbert_protocol::{Data, DirectoryOp, HeldLock, KeyLockOp, Name, Reply, Request, Structure};
use rustix::process::Signal;
use serde::Serialize;
use serde_json::json;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::timeout,
};

use crate::{
    datum::Datum,
    job::{Job, OwnProgram},
    ui::{
        consent::Consent,
        failure::{Code, Failure},
        output::{Output, table_with_heading, warn},
        signals::{Signals, StopSignal},
    },
};

/// How long a command that has lost its lock gets between SIGTERM and SIGKILL. A holder that is cut off gives up
/// half a second before its lease ends, and the command must be gone by then.
const GRACE: Duration = Duration::from_millis(400);

#[derive(Debug, clap::Args)]
#[command(subcommand_negates_reqs = true, disable_help_subcommand = true)]
pub(crate) struct Flags {
    /// The lock to hold while the command runs
    #[arg(required = true)]
    name: Option<String>,
    /// Give up if it is not free within this time, such as 0s or 5m [default: wait for ever]
    #[arg(long, value_name = "TIME", value_parser = filbert::parse_duration)]
    wait: Option<Duration>,
    /// It finds the token in FILBERT_FENCING_TOKEN, and is stopped if the lock is lost
    #[arg(required = true, last = true, value_name = "COMMAND")]
    program: Vec<OsString>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// List the held locks, fenced locks and locked keys
    #[command(alias = "ls")]
    List { name: Option<Name> },
    /// Take a lock away from its holder
    Release {
        /// A lock, a fenced lock, or with --key a map or multimap
        name: Name,
        /// The locked key, as `list` shows it
        #[arg(long)]
        key: Option<String>,
        /// Only if the holder has this token
        #[arg(long, value_name = "N", conflicts_with = "key")]
        token: Option<u64>,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Serialize)]
struct Shown {
    kind: &'static str,
    name: String,
    key: Option<Datum>,
    token: Option<FencingToken>,
}

pub(super) async fn run(flags: Flags, client: &Client, output: Output) -> Result<()> {
    let has_both = flags.name.is_some() && flags.command.is_some();
    ensure!(!has_both, Code::Usage.because("a command to run needs `--` before it"));
    match flags.command {
        None => hold(&flags.name.unwrap_or_default(), flags.wait, &flags.program, client).await,
        Some(Command::List { name }) => {
            let locks = Vec::from_iter(held(name, client).await?.iter().map(Shown::of));
            let or_dash = |text: Option<String>| text.unwrap_or("-".into());
            let row = |Shown { kind, name, key, token }: &Shown| {
                let key = key.as_ref().map(Datum::to_string);
                let token = token.map(|token| token.to_string());
                [(*kind).into(), name.clone(), or_dash(key), or_dash(token)]
            };
            output.result(&locks, table_with_heading(["KIND", "NAME", "KEY", "TOKEN"], locks.iter().map(row)))
        }
        Some(Command::Release { name, key, token, consent }) => {
            let what = key.as_ref().map_or_else(|| format!("`{name}`"), |key| format!("the key `{key}` of `{name}`"));
            let mut locks = held(Some(name), client).await?;
            locks.retain(|lock| Shown::of(lock).key.map(|key| key.to_string()) == key);
            locks.retain(|lock| token.is_none_or(|token| lock.token == Some(FencingToken(token))));
            ensure!(locks.len() < 2, "{} locks fit {what}; --token picks one", locks.len());
            let lock = locks.pop().ok_or_else(|| Code::NotFound.because(format!("no such hold on {what}")))?;
            consent.ask(format_args!("free {what}, though its holder may still be at work"))?;
            release(lock, client).await?;
            output.confirm(&json!({ "released": true }))
        }
    }
}

async fn hold(name: &str, wait: Option<Duration>, words: &[OsString], client: &Client) -> Result<()> {
    let own_program = OwnProgram::find()?;
    let lock = client.lock(name);
    let mut signals = Signals::catch()?;
    let guard = tokio::select! {
        guard = lock.try_lock_for(wait.unwrap_or(Duration::MAX)) => guard?,
        signal = signals.next() => bail!("stopped by {signal} while waiting for `{name}`"),
    };
    let guard = guard.ok_or_else(|| Code::Refused.because(format!("another holds the lock `{name}`")))?;
    let ended = supervise(&own_program, words, &guard, &mut signals).await;
    let lost = || Code::Refused.because(format!("the lock `{name}` was lost while the command ran"));
    let Some(ended) = ended.transpose() else { return Err(lost()) };
    match guard.unlock().await {
        Err(error) if error.kind() == ErrorKind::NotHolder => return Err(lost()),
        Err(error) => warn(format_args!("`{name}` stays held until its lease runs out: {error}")),
        Ok(()) => {}
    }
    match ended? {
        0 => Ok(()),
        code => Err(Failure::ChildExit(code).into()),
    }
}

/// Runs the command until its whole process group has ended, and returns its exit code. Returns `None` if the lock was
/// lost, in which case the group has been stopped.
async fn supervise(
    own_program: &OwnProgram,
    words: &[OsString],
    guard: &LockGuard,
    signals: &mut Signals,
) -> Result<Option<u8>> {
    let catch = |caught: Signal| signal(SignalKind::from_raw(caught.as_raw()));
    let mut hangups = catch(Signal::HUP)?;
    let mut quits = catch(Signal::QUIT)?;
    // If Ctrl-Z suspended this process, the lease would run out while the command went on.
    let _suspensions = catch(Signal::TSTP)?;
    let mut job = Job::start(own_program, words, "FILBERT_FENCING_TOKEN", &guard.token().to_string())?;
    loop {
        tokio::select! {
            code = job.ended() => return code.map(Some),
            _ = hangups.recv() => job.signal(Signal::HUP),
            _ = quits.recv() => job.signal(Signal::QUIT),
            signal = signals.next() => job.signal(match signal {
                StopSignal::Interrupt => Signal::INT,
                StopSignal::Terminate => Signal::TERM,
            }),
            () = guard.lost() => break,
        }
    }
    job.signal(Signal::TERM);
    if timeout(GRACE, job.ended()).await.is_err() {
        job.signal(Signal::KILL);
        job.ended().await?;
    }
    Ok(None)
}

async fn held(name: Option<Name>, client: &Client) -> Result<Vec<HeldLock>> {
    let reply = client.backend().call(Request::Directory(DirectoryOp::Locks { name })).await?;
    if let Reply::Locks(locks) = reply { Ok(locks) } else { bail!("the reply is no list of locks") }
}

async fn release(HeldLock { structure, key, token }: HeldLock, client: &Client) -> Result<()> {
    let request = match key {
        Some(key) => Request::KeyLock(structure, KeyLockOp::ForceUnlock { key: Data::from_bytes(&key) }),
        None => Request::Directory(DirectoryOp::FreeLock { structure, token }),
    };
    match client.backend().call(request).await? {
        Reply::Flag(false) => Err(Code::NotFound.because("that hold has ended meanwhile, and nothing was done")),
        _ => Ok(()),
    }
}

impl Shown {
    fn of(HeldLock { structure: Structure { kind, name }, key, token }: &HeldLock) -> Self {
        let key = key.as_ref().map(|key| Datum::shown(&Data::from_bytes(key)));
        let name = if kind.is_grouped() { Structure::given_name(name) } else { name };
        Self { kind: kind.name(), name: name.into(), key, token: *token }
    }
}
