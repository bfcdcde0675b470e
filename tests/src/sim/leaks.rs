//! Checks that members and clients are freed, however they stopped.
//!
//! Nearly every part of a member refers to its machine, its disk or the network. So if one of those is still held when the
//! world has gone, some parts hold each other, and a service that restarts its embedded member would grow without end.

use std::sync::Arc;

use super::{disk::Disk, machine::Machine, net::Internet};

/// Panics when it is dropped, if anything else still holds what it watches.
pub(super) struct LeakCheck {
    pub(super) internet: Arc<Internet>,
    /// By member.
    pub(super) hosts: Vec<(Machine, Disk)>,
}

impl Drop for LeakCheck {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        for (member, (machine, disk)) in self.hosts.iter().enumerate() {
            assert!(!machine.is_held() && !disk.is_held(), "a part of m{member} stays in memory after it has stopped");
        }
        assert!(Arc::strong_count(&self.internet) == 1, "a connection or client stays in memory after it has stopped");
    }
}
