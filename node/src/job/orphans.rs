//! The part of a job that has made a process group of its own, as `timeout` does, and has outlived its parent.
//!
//! Only Linux hands such processes to this one and lists them. Elsewhere none is found.

use std::fs;

use rustix::process::{Pid, getpid};

use super::kin::Kin;

/// The groups of this process's children, other than `spared`. A child in a new session is a daemon, and is left alone.
pub(super) fn groups(spared: Option<Pid>) -> Vec<Pid> {
    let Some(own) = Kin::of(getpid()) else { return Vec::new() };
    let children = fs::read_to_string(format!("/proc/self/task/{}/children", getpid().as_raw_nonzero()));
    let children = children.unwrap_or_default();
    let children = children.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?));
    let children = children.filter(|&child| Some(child) != spared).filter_map(Kin::of);
    children.filter(|child| child.session == own.session && child.group != own.group).flat_map(|it| it.group).collect()
}
