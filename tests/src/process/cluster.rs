use filbert::{CatalogStatus, Status};

use super::{Lab, Member, wait_until};

/// Members that all have the same `--join` list.
#[derive(Debug)]
pub struct Cluster {
    /// Whether up or down.
    pub members: Vec<Member>,
}

impl Cluster {
    /// Starts `size` members, and waits until they are safe.
    pub fn start(lab: &Lab, size: usize) -> Self {
        Self::start_with(lab, size, &[])
    }

    /// Likewise, with settings of the form `KEY=VALUE`.
    pub fn start_with(lab: &Lab, size: usize, settings: &[&str]) -> Self {
        let mut cluster = Self { members: (0..size).map(|_| Member::new(lab)).collect() };
        let join = cluster.addresses();
        let flags = ["--join", &join].into_iter().chain(settings.iter().flat_map(|&setting| ["--set", setting]));
        cluster.members.iter_mut().for_each(|member| member.flags = flags.clone().map(String::from).collect());
        cluster.start_missing();
        cluster
    }

    /// Every member's address, separated by commas.
    pub fn addresses(&self) -> String {
        Vec::from_iter(self.members.iter().map(Member::address)).join(",")
    }

    /// Starts the members that are down, and waits until all are safe.
    #[track_caller]
    pub fn start_missing(&mut self) {
        self.members.iter_mut().filter(|member| !member.is_up()).for_each(Member::start);
        self.members.iter_mut().for_each(|member| drop(member.wait_ready()));
        self.wait_safe();
    }

    /// Waits until each member that is up counts just those members, and says that all is safe.
    #[track_caller]
    pub fn wait_safe(&self) {
        let safe = |all: &Vec<Status>| all.iter().all(|status| status.safe && status.members.len() == all.len());
        wait_until("the cluster to be safe", || self.up().map(Member::status).collect(), safe);
    }

    /// Waits until the catalog has converged on each member that is up, and returns their statuses.
    #[track_caller]
    pub fn wait_converged(&self, name: &str) -> Vec<CatalogStatus> {
        let statuses = || Vec::from_iter(self.up().map(|member| member.catalog_status(name)));
        wait_until("the catalog to converge", statuses, |all| all.iter().all(|status| status.converged))
    }

    /// The index of the member that leads.
    #[track_caller]
    pub fn leader(&self) -> usize {
        let leads = |member: &Member| {
            let status = member.status();
            status.connected && status.members.iter().any(|other| other.leader && other.id == status.member)
        };
        let find = || self.members.iter().position(|member| member.is_up() && leads(member));
        wait_until("a leader", find, Option::is_some).expect("it was waited for")
    }

    fn up(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.is_up())
    }
}
