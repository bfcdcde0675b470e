//! Whether a user has the role that a request's description asks for.
//!
//! It is checked once, where a request comes in. Members trust each other with what they forward.

use std::sync::Arc;

use filbert_core::settings::ByName;
use filbert_core::settings::sections::changes_for;
pub(super) use filbert_protocol::Role;
use filbert_protocol::{
    Access, Change, ConfigureOp, DirectoryOp, Error, ErrorKind, Kind, QueryOp, QueueOp, Reply, Request, Result, RingOp,
    Section, Structure,
};

use crate::control::Cluster;

#[derive(PartialEq)]
pub(super) struct Account {
    pub(super) name: String,
    /// The hash of the password. Without one the user needs a certificate.
    pub(super) password: Option<String>,
    /// The default is also the role for the cluster as a whole.
    pub(super) roles: ByName<Role>,
}

/// Whoever has logged in. `None` on a member that lets everyone do everything.
#[derive(Clone, PartialEq)]
pub(crate) struct Principal(pub(super) Option<Arc<Account>>);

impl Principal {
    pub(crate) fn unlimited() -> Self {
        Self(None)
    }

    /// Whether this is a user who may change the settings. It is false where no login is needed.
    pub(crate) fn is_admin(&self) -> bool {
        self.0.as_ref().is_some_and(|account| account.roles.default == Role::Admin)
    }

    /// Refuses a request that the user may not make, or narrows it to what the user may do.
    #[inline]
    pub(crate) fn admit(&self, request: Request, cluster: &Cluster) -> Result<Request> {
        match &self.0 {
            None => Ok(request),
            Some(account) => {
                account.admit(account.less_what_holds(request, cluster), |id| cluster.state().schemas.get(id).is_some())
            }
        }
    }

    pub(crate) fn may_follow(&self, source: &Structure) -> Result<()> {
        match &self.0 {
            // The directory's events are filtered one by one.
            Some(_) if source.name == Structure::DIRECTORY => Ok(()),
            Some(account) => account.need(Role::ReadOnly, source.kind, &source.name),
            None => Ok(()),
        }
    }

    /// A worker sees a structure's data and may decide what is written, so it needs that role as well as its own.
    pub(crate) fn may_work_on(&self, Structure { kind, name }: &Structure, role: Role) -> Result<()> {
        let Some(account) = &self.0 else { return Ok(()) };
        account.need(Role::ReadWrite, Kind::Lock, &format!("worker:{}", Structure::given_name(name)))?;
        account.need(role, *kind, name)
    }

    pub(crate) fn need_for_catalog(&self, role: Role, catalog: &str) -> Result<()> {
        self.0.as_ref().map_or(Ok(()), |account| account.need(role, Kind::Catalog, catalog))
    }

    /// Takes out of a listing what the user may not know of.
    pub(crate) fn filter_listing(&self, reply: &mut Reply) {
        match reply {
            Reply::Structures(structures) => structures.retain(|structure| self.sees(structure)),
            Reply::Locks(locks) => locks.retain(|lock| self.sees(&lock.structure)),
            Reply::Settings(settings) => {
                settings.retain(|it| it.pattern.as_ref().is_none_or(|name| self.sees_pattern(name)))
            }
            Reply::Remotes(remotes) => {
                remotes.retain(|remote| self.sees(&Structure::new(Kind::Catalog, &remote.catalog.as_str().into())))
            }
            Reply::Status(status) => status.warnings.retain(|it| names_in(it).all(|name| self.sees_pattern(name))),
            _ => {}
        }
    }

    /// The name of a user who has logged in.
    pub(crate) fn name(&self) -> Option<&str> {
        self.0.as_ref().map(|account| &*account.name)
    }

    /// A setting's pattern may begin with a kind, as `ringbuffer:NAME` does.
    fn sees_pattern(&self, pattern: &str) -> bool {
        let name = ["ringbuffer:", "replicated:"].iter().find_map(|kind| pattern.strip_prefix(kind));
        name.into_iter().chain([pattern]).all(|name| self.sees(&Structure::new(Kind::Map, &name.into())))
    }

    /// Whether the user may know that the structure exists.
    fn sees(&self, structure: &Structure) -> bool {
        self.0.as_ref().is_none_or(|account| account.role_for(structure.kind, &structure.name) > Role::None)
    }

    /// Whether the user may know of the structure that an event of the directory names.
    pub(crate) fn sees_listed(&self, change: &Change) -> bool {
        let (Change::ItemAdded { item } | Change::ItemRemoved { item }) = change else { return true };
        Structure::of_item(item).is_some_and(|structure| self.sees(&structure))
    }
}

/// The structures that a warning names.
fn names_in(warning: &str) -> impl Iterator<Item = &str> {
    ["catalog `", "map `"]
        .into_iter()
        .flat_map(|kind| warning.split(kind).skip(1))
        .filter_map(|it| it.split('`').next())
}

impl Account {
    pub(super) fn admit(
        &self,
        request: Request,
        is_known: impl Fn(filbert_protocol::SchemaId) -> bool,
    ) -> Result<Request> {
        use Role::{Admin, ReadWrite};
        let need_group = |group: &str| self.need(ReadWrite, Kind::Lock, &format!("group:{group}"));
        let description = request.describe();
        match description.access {
            Access::Anyone => Ok(()),
            Access::Role(role) => match description.structure {
                Some((kind, name)) => self.need(role, kind, name),
                None => self.need_for_cluster(role),
            },
            Access::AdminOf(structure) => self.need(Admin, structure.kind, &structure.name),
            Access::AdminOfAll => self.need_all(),
            // Its settings also reach every `NAME@KEY`, and its backups the whole cluster.
            Access::Section(section) => match self.need_all() {
                Err(refusal) => return self.narrow(section).unwrap_or(Err(refusal)),
                Ok(()) => Ok(()),
            },
            Access::Group(group) => need_group(group.trim_start_matches('@')),
            Access::Create(structures) => return self.list(structures),
            Access::Destroy(Structure { kind, name }) => {
                if let (Kind::FencedLock | Kind::Semaphore, Some((_, group))) = (kind, name.split_once('@')) {
                    need_group(group)?;
                }
                self.need(ReadWrite, *kind, name)
            }
            // A client also sends the schemas of the keys that it only reads.
            Access::Schemas(schemas) if schemas.iter().all(|schema| is_known(schema.id())) => Ok(()),
            Access::Schemas(_) if self.roles.most() >= ReadWrite => Ok(()),
            Access::Schemas(_) => Err(self.lacks(ReadWrite, "a new schema")),
        }
        .map(|()| request)
    }

    /// A user who may not change settings may still ask for those that are in force, as a service does at each start.
    fn less_what_holds(&self, request: Request, cluster: &Cluster) -> Request {
        let holds = |section: &Section| {
            let state = cluster.state();
            changes_for(section, state.data_members().into(), &state.live.cluster).is_empty()
        };
        match request {
            Request::Configure(ConfigureOp::Add { section }) if self.need_all().is_err() && holds(&section) => {
                Request::Query(section.name, QueryOp::AddIndexes { indexes: section.indexes })
            }
            request => request,
        }
    }

    /// The request that does all that a section asks for, if there is one that concerns only its own structure.
    fn narrow(&self, section @ Section { kind, name, settings, indexes, .. }: &Section) -> Option<Result<Request>> {
        let stated = Vec::from_iter(settings.iter().filter(|(_, value)| value != "0s"));
        let capacity = match stated[..] {
            [(key, value)] if key == "capacity" => value.parse().ok(),
            _ => None,
        };
        let (role, request) = match (kind, capacity) {
            _ if section.is_pattern() => return None,
            (Kind::Queue, Some(capacity)) => {
                (Role::Admin, Request::Queue(name.clone(), QueueOp::SetCapacity { capacity }))
            }
            (Kind::Ringbuffer, Some(capacity)) => {
                (Role::Admin, Request::Ring(name.clone(), RingOp::SetCapacity { capacity }))
            }
            _ if section.has_settings() => return None,
            _ => (Role::ReadWrite, Request::Query(name.clone(), QueryOp::AddIndexes { indexes: indexes.clone() })),
        };
        Some(self.need(role, *kind, name).map(|()| request))
    }

    /// A stock client lists each structure that it opens. For one that it may only read, nothing is done.
    fn list(&self, structures: &[Structure]) -> Result<Request> {
        structures.iter().try_for_each(|it| self.need(Role::ReadOnly, it.kind, &it.name))?;
        let writable =
            Vec::from_iter(structures.iter().filter(|it| self.role_for(it.kind, &it.name) >= Role::ReadWrite));
        Ok(Request::Directory(match writable[..] {
            [structure] => DirectoryOp::Create { structure: structure.clone() },
            _ => DirectoryOp::CreateAll { structures: writable.into_iter().cloned().collect() },
        }))
    }

    fn role_for(&self, kind: Kind, name: &str) -> Role {
        match kind {
            Kind::Set if name == Structure::DIRECTORY => Role::None,
            Kind::Map => self.roles.of_whole_name(Structure::catalog_behind(name).unwrap_or(name)),
            _ => self.roles.of_whole_name(name),
        }
    }

    fn need(&self, role: Role, kind: Kind, name: &str) -> Result<()> {
        if self.role_for(kind, name) >= role { Ok(()) } else { Err(self.lacks(role, &format!("`{name}`"))) }
    }

    fn need_all(&self) -> Result<()> {
        if self.roles.values().all(|role| role == Role::Admin) {
            Ok(())
        } else {
            Err(self.lacks(Role::Admin, "every structure"))
        }
    }

    fn need_for_cluster(&self, role: Role) -> Result<()> {
        if self.roles.default >= role { Ok(()) } else { Err(self.lacks(role, "the cluster")) }
    }

    fn lacks(&self, role: Role, what: &str) -> Error {
        let role = ["none", "read-only", "read-write", "admin"][role as usize];
        Error::new(ErrorKind::Forbidden, format!("user `{}` needs the role `{role}` for {what}", self.name))
    }
}
