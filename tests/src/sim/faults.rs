//! All that can be done to a [`World`].

use std::time::Duration;

use anyhow::{Context, Result};

use super::{
    DiskFault, World,
    disk::Backup,
    net::Interface,
    stores::Store,
    world::{CLIENTS, LATENCY, TICK},
};

/// A member's directory at one moment.
#[derive(Clone, Default)]
pub(super) struct Snapshot {
    files: Backup,
    store: Store,
}

impl World {
    /// Starts a member that is not running.
    pub fn start(&mut self, member: usize) {
        self.tell(format_args!("start m{member}"));
        self.hosts[member].machine.set_paused(false);
        self.sim.bounce(&*self.hosts[member].name);
        self.publish_names();
    }

    /// Cuts a member's power.
    pub fn crash(&mut self, member: usize) {
        self.tell(format_args!("crash m{member}"));
        self.hosts[member].disk.crash(&mut self.rng.fork());
        self.hosts[member].machine.set_paused(true);
        self.hosts[member].machine.kill();
        self.run_for(TICK).expect("a tick cannot fail where the last one did not");
        self.sim.crash(&*self.hosts[member].name);
        self.hosts[member].forget_process(&self.load);
        self.votes_destroyed |= !self.hosts[member].role.durable;
        self.publish_names();
    }

    /// Asks a member to leave in good order, and does not wait for that.
    pub fn ask_to_leave(&mut self, member: usize) {
        self.tell(format_args!("m{member} is asked to leave"));
        self.hosts[member].state.lock().asked_to_leave = true;
        self.votes_destroyed |= !self.hosts[member].role.durable;
    }

    /// Stops or resumes all of a member's work, while its clocks run on.
    pub fn set_paused(&mut self, member: usize, paused: bool) {
        self.tell(format_args!("{} m{member}", if paused { "pause" } else { "resume" }));
        self.hosts[member].machine.set_paused(paused);
        self.hosts[member].state.lock().status = None;
    }

    /// Drops all that one member sends to another.
    pub fn cut_one_way(&mut self, from: usize, to: usize) {
        self.tell(format_args!("cut m{from} -> m{to}"));
        self.sim.partition_oneway(&*self.hosts[from].name, &*self.hosts[to].name);
    }

    /// Drops all between two members.
    pub fn cut(&mut self, one: usize, other: usize) {
        self.tell(format_args!("cut m{one} <-> m{other}"));
        self.load.inventory.lock().is_split = true;
        self.sim.partition(&*self.hosts[one].name, &*self.hosts[other].name);
    }

    /// Cuts these members off from the others. Clients still reach both sides.
    pub fn split(&mut self, side: &[usize]) {
        for other in self.members().filter(|member| !side.contains(member)) {
            side.iter().for_each(|&member| self.cut(member, other));
        }
    }

    /// Holds back all between two members until the heal, as TCP does over a short outage.
    pub fn hold(&mut self, one: usize, other: usize) {
        self.tell(format_args!("hold m{one} <-> m{other}"));
        self.sim.hold(&*self.hosts[one].name, &*self.hosts[other].name);
    }

    /// Holds back all between the clients and a member.
    pub fn hold_clients(&mut self, member: usize) {
        self.tell(format_args!("hold the clients <-> m{member}"));
        CLIENTS.into_iter().for_each(|client| self.sim.hold(client, &*self.hosts[member].name));
    }

    /// Leaves an errand's host with no way to any member.
    pub fn cut_off(&mut self, errand: &str) {
        self.hosts.iter().for_each(|host| self.sim.partition(errand, &*host.name));
    }

    /// Makes all between two members take this long.
    pub fn delay(&mut self, one: usize, other: usize, latency: Duration) {
        self.tell(format_args!("delay m{one} <-> m{other} by {latency:?}"));
        self.sim.set_link_latency(&*self.hosts[one].name, &*self.hosts[other].name, latency);
    }

    /// Makes a member's link carry so many bytes a second, each way.
    pub fn limit_rate(&mut self, member: usize, rate: u32) {
        self.tell(format_args!("the link of m{member} carries {rate} B/s"));
        self.hosts[member].interface.set_rate(Some(rate));
    }

    /// From now on no other member can dial this one. That is no fault, so a heal leaves it so.
    pub fn put_behind_nat(&mut self, member: usize) {
        self.tell(format_args!("m{member} is behind NAT"));
        self.internet.behind_nat.lock().insert(self.hosts[member].state.lock().address);
    }

    /// Breaks a member's open connections, or with `None` those of the clients.
    pub fn break_connections(&mut self, member: Option<usize>) {
        self.tell(format_args!("break the connections of {member:?}"));
        match member {
            Some(member) => self.hosts[member].interface.reset(),
            None => self.client_interfaces.iter().for_each(Interface::reset),
        }
    }

    /// Has a stopped member's next start follow a boot, so that only wall clocks say how long it was down.
    pub fn reboot(&mut self, member: usize) {
        self.tell(format_args!("the machine of m{member} boots"));
        self.hosts[member].machine.reboot();
    }

    /// Sets a member's wall clock this far from the true time.
    pub fn skew_wall_clock(&mut self, member: usize, seconds: i64) {
        self.tell(format_args!("the wall clock of m{member} is off by {seconds}s"));
        self.hosts[member].machine.skew_wall_clock(seconds);
        if seconds != 0 {
            self.wrong_clocks.insert(member);
            let now = self.history().now();
            let mut log = self.load.history.log();
            log.has_had_a_wrong_clock = true;
            // One wrong clock is outvoted where there are three.
            if self.wrong_clocks.len() > 1 || self.blueprint.founders < 3 {
                log.clocks_mostly_wrong.get_or_insert(now);
            }
        }
    }

    /// Makes a member's disk misbehave until the heal.
    pub fn fail_disk(&mut self, member: usize, fault: DiskFault) {
        self.tell(format_args!("the disk of m{member}: {fault:?}"));
        self.hosts[member].disk.set_fault(Some(fault));
    }

    /// Makes each batch of work for a member's disk take up to this long, until the heal.
    pub fn slow_disk(&mut self, member: usize, longest: Duration) {
        self.tell(format_args!("the disk of m{member} takes up to {longest:?}"));
        self.hosts[member].machine.set_disk_delay(longest);
    }

    /// Damages this text wherever it is on a stopped member's disk, which must be somewhere.
    pub fn rot(&mut self, member: usize, text: &str) {
        self.tell(format_args!("`{text}` rots on the disk of m{member}"));
        assert!(self.hosts[member].disk.rot(text.as_bytes()) > 0, "it is not there");
    }

    /// Changes a setting for the member's next start.
    pub fn set(&mut self, member: usize, key: &str, value: &str) {
        self.tell(format_args!("m{member} will have {key}={value}"));
        self.load.losses.lock().notice_setting(key, value);
        self.hosts[member].state.lock().settings.push((key.into(), value.into()));
    }

    /// Leaves a setting out at the member's next start.
    pub fn forget(&mut self, member: usize, key: &str) {
        self.tell(format_args!("m{member} will not state {key}"));
        self.hosts[member].state.lock().settings.retain(|(stated, _)| stated != key);
    }

    /// Gives a stopped member another address.
    pub fn readdress(&mut self, member: usize) {
        self.tell(format_args!("m{member} gets a new address"));
        let address = &mut self.hosts[member].state.lock().address;
        address.set_port(address.port() + 1);
    }

    /// Makes the DNS name stand for nobody, or for the running members again.
    pub fn set_dns(&mut self, answers: bool) {
        self.tell(format_args!("DNS answers: {answers}"));
        self.dns_answers = answers;
        self.publish_names();
    }

    /// Copies a member's directory at one moment. The function that it returns puts the copy back.
    pub fn back_up(&mut self, member: usize) -> impl FnOnce(&mut Self) + use<> {
        let snapshot = self.snapshot(member);
        move |world| world.replace_disk(member, snapshot)
    }

    /// The same, but the world keeps the copy.
    pub fn take_snapshot(&mut self, member: usize) {
        self.tell(format_args!("take a snapshot of m{member}"));
        self.snapshots.insert(member, self.snapshot(member));
    }

    /// Puts a stopped member's latest snapshot back.
    pub fn revert_to_snapshot(&mut self, member: usize) -> Result<()> {
        let snapshot = self.snapshots.get(&member).context("no snapshot has been taken")?;
        self.replace_disk(member, snapshot.clone());
        Ok(())
    }

    /// Gives a stopped member a copy of another's directory.
    pub fn clone_directory(&mut self, from: usize, to: usize) {
        self.replace_disk(to, self.snapshot(from));
    }

    /// Empties a stopped member's directory.
    pub fn wipe(&mut self, member: usize) {
        self.replace_disk(member, Snapshot::default());
    }

    fn snapshot(&self, member: usize) -> Snapshot {
        Snapshot { files: self.hosts[member].disk.back_up(), store: *self.load.stores.lock().of(member) }
    }

    fn replace_disk(&mut self, member: usize, Snapshot { files, store }: Snapshot) {
        self.tell(format_args!("the directory of m{member} is replaced"));
        self.hosts[member].disk.restore(files);
        self.load.stores.lock().replace(member, store, self.history().now());
        self.votes_destroyed = true;
        let mut state = self.hosts[member].state.lock();
        state.replaced_id = state.id;
    }

    /// Ends every fault of the network and the disks, and every pause.
    pub fn heal(&mut self) {
        self.tell("heal");
        self.load.inventory.lock().is_split = false;
        let names = Vec::from_iter(self.hosts.iter().map(|host| host.name.clone()).chain(CLIENTS.map(String::from)));
        for (index, one) in names.iter().enumerate() {
            for other in &names[..index] {
                self.sim.release(&**one, &**other);
                self.sim.repair(&**one, &**other);
                self.sim.set_link_latency(&**one, &**other, Duration::ZERO);
                self.sim.set_link_max_message_latency(&**one, &**other, LATENCY);
            }
        }
        for host in &self.hosts {
            host.machine.set_paused(false);
            host.machine.set_disk_delay(Duration::ZERO);
            host.disk.set_fault(None);
            host.interface.set_rate(None);
        }
    }
}
