//! The part of a job that has made a process group of its own, as `timeout` does, and has outlived its parent.
//!
//! Only Linux hands such processes to this one and lists them. Elsewhere none is found.

use std::fs;

use rustix::process::{Pid, getpgid, getpgrp, getpid, getsid};

/// The groups of this process's children, other than `spared`. A child in a new session is a daemon, and is left alone.
pub(super) fn groups(spared: Option<Pid>) -> Vec<Pid> {
    let children = fs::read_to_string(format!("/proc/self/task/{}/children", getpid().as_raw_nonzero()));
    let children = children.unwrap_or_default();
    let children = children.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?));
    let of_the_job = children.filter(|&child| Some(child) != spared && getsid(Some(child)) == getsid(None));
    of_the_job.filter_map(|child| getpgid(Some(child)).ok()).filter(|&group| group != getpgrp()).collect()
}
