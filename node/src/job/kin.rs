//! The process group and the session of a process.
//!
//! In a container, the leader of either may be a process outside it, and Linux then gives its id as 0. `rustix` has no
//! way to return that, so on Linux the ids are read from `/proc`.

use rustix::process::Pid;

/// Each id is `None` if its leader is outside this process's PID namespace.
#[derive(Debug, PartialEq)]
pub(super) struct Kin {
    pub(super) group: Option<Pid>,
    pub(super) session: Option<Pid>,
}

impl Kin {
    /// Returns `None` if the process is gone.
    #[cfg(target_os = "linux")]
    pub(super) fn of(process: Pid) -> Option<Self> {
        Self::parse(&std::fs::read(format!("/proc/{}/stat", process.as_raw_nonzero())).ok()?)
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn of(process: Pid) -> Option<Self> {
        use rustix::process::{getpgid, getsid};
        Some(Self { group: Some(getpgid(Some(process)).ok()?), session: Some(getsid(Some(process)).ok()?) })
    }

    /// The program's name is in brackets, and may hold anything. The state and the parent follow it, and then these ids.
    #[cfg(any(target_os = "linux", test))]
    fn parse(stat: &[u8]) -> Option<Self> {
        let stat = String::from_utf8_lossy(stat);
        let mut ids = stat.rsplit_once(')')?.1.split_whitespace().skip(2).map(|id| id.parse().map(Pid::from_raw));
        Some(Self { group: ids.next()?.ok()?, session: ids.next()?.ok()? })
    }
}

/// This process's group, or `None` if its leader is outside the container.
pub(super) fn own_group() -> Option<Pid> {
    Kin::of(rustix::process::getpid())?.group
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leader_outside_the_container_has_no_id() {
        assert_eq!(Kin::parse(b"9 (sh) S 1 0 0 0 -1"), Some(Kin { group: None, session: None }));
        let inside = Kin { group: Pid::from_raw(7), session: Pid::from_raw(5) };
        assert_eq!(Kin::parse(b"9 (a) 1 2 \xff) S 1 7 5 0 -1"), Some(inside));
    }
}
