//! The shape of a simulated cluster, and of its workload.

use serde::{Deserialize, Deserializer, Serialize};

use crate::check::{Harm, workload::Feature};

/// The cluster to simulate.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Blueprint {
    /// One for each host.
    pub roles: Vec<Role>,
    /// How many of the hosts found the cluster. The rest start only when told to.
    pub founders: usize,
    /// Given to every member.
    #[serde(deserialize_with = "with_static_keys")]
    pub settings: Vec<(&'static str, String)>,
    /// Whether the members find each other by one DNS name, and not by a list.
    pub by_dns: bool,
    /// Whether the members' services purge their catalog now and then.
    pub purges: bool,
    /// What the workload does beyond its core.
    pub features: Vec<Feature>,
}

/// What kind of member a host runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Role {
    /// It has a data directory.
    pub durable: bool,
    /// It holds no partitions.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lite: bool,
    /// It may not vote.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub abstains: bool,
    /// Its zone, if any.
    pub zone: Option<u8>,
    /// Its cluster, if there are several.
    pub cluster: Option<usize>,
}

impl Blueprint {
    /// This many founders with the default settings.
    pub fn of(members: usize, durable: bool) -> Self {
        Self { roles: vec![Role { durable, ..Role::default() }; members], founders: members, ..Self::default() }
    }

    /// Five durable founders, of which these two hold every partition and the others vote. So a quorum outlives both.
    pub fn with_two_hosts(hosts: [usize; 2]) -> Self {
        let mut blueprint = Self::of(5, true);
        for (member, role) in blueprint.roles.iter_mut().enumerate() {
            role.abstains = hosts.contains(&member);
            role.lite = !role.abstains;
        }
        blueprint
    }

    /// Several durable clusters of these sizes, which all have one name. The workload and its checks know only one
    /// cluster, so a story of several makes its own.
    pub fn of_clusters(sizes: &[usize]) -> Self {
        let role = |cluster| Role { durable: true, cluster: Some(cluster), ..Role::default() };
        let roles = Vec::from_iter(sizes.iter().enumerate().flat_map(|(cluster, &size)| vec![role(cluster); size]));
        Self { founders: roles.len(), roles, ..Self::default() }
    }

    pub(super) fn has_one_cluster(&self) -> bool {
        self.roles.iter().all(|role| role.cluster.is_none())
    }

    /// Whether anything may be written to a journal.
    pub(super) fn persists(&self) -> bool {
        let is_stated = self.settings.iter().any(|(key, mode)| key.ends_with("persistence") && mode != "none");
        let is_a_cache = self.text("persistence").is_some() || self.text("on-partition-loss") == Some("reset");
        is_stated || !is_a_cache && self.roles.iter().any(|role| role.durable && !role.lite)
    }

    /// What a restart from disk may do to the workload.
    pub(super) fn restoration(&self) -> Option<Harm> {
        match (self.text("persistence"), self.text("structure.checked.persistence")) {
            (Some("sync"), _) => None,
            (Some("none"), Some("sync")) => Some(Harm::SparesRegisters),
            (_, Some("sync")) => Some(Harm::RevertsAllButRegisters),
            _ => Some(Harm::Reverts),
        }
    }

    pub(super) fn setting(&self, key: &str) -> Option<u32> {
        self.text(key)?.parse().ok()
    }

    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.settings.iter().find(|(name, _)| *name == key).map(|(_, value)| &**value)
    }
}

/// A process reads a few stories at most, so their keys may stay for good.
fn with_static_keys<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<(&'static str, String)>, D::Error> {
    Ok(Vec::<(String, String)>::deserialize(from)?.into_iter().map(|(key, value)| (&*key.leak(), value)).collect())
}
