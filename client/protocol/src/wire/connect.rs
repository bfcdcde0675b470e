//! Authentication, and the view of the cluster that comes with it.

use std::fmt;

use bytes::BytesMut;
use uuid::Uuid;

use super::{
    Message, ReplyTo,
    frame::{Reader, Writer},
    param::{Decode, Encode, Framed, Packed},
};
use crate::{Error, ErrorKind, MemberInfo, Owners, PartitionId, Result, Versioned};

/// A client's label, and a member's key, that announces the extension messages.
const EXTENSIONS: &str = "filbert.extensions";
/// The label of a client that takes jobs.
const WORKER: &str = "filbert.worker";
/// The Hazelcast release whose protocol this is.
const RELEASE: &str = "5.7.0";
const SERIALIZATION_VERSION: u8 = 1;

const AUTHENTICATED: u8 = 0;
const CREDENTIALS_FAILED: u8 = 1;

/// Who is connecting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Credentials {
    /// The cluster that the client means to reach.
    pub cluster_name: String,
    /// The same on all of one client's connections.
    pub client: Uuid,
    /// Whether the client understands extension events.
    pub extensions: bool,
    /// Whether it offers to run the user's code.
    pub is_worker: bool,
    /// Without a login, the user is the one that the client's certificate names, if it has one.
    pub login: Option<Login>,
}

/// A user's name and password.
#[derive(Clone, PartialEq, Eq)]
#[expect(missing_docs, reason = "named above")]
pub struct Login {
    pub user: String,
    pub password: String,
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").field("user", &self.user).finish_non_exhaustive()
    }
}

impl Encode for Credentials {
    fn fixed(&self, out: &mut BytesMut) {
        let all_members = 2_u8;
        let direct_to_leader = false;
        ((self.client, SERIALIZATION_VERSION), (all_members, direct_to_leader)).fixed(out);
    }

    fn frames(&self, writer: &mut Writer<'_>) {
        let (username, password) = self.login.as_ref().map(|login| (&*login.user, &*login.password)).unzip();
        let labels =
            Vec::from_iter(self.extensions.then_some(EXTENSIONS).into_iter().chain(self.is_worker.then_some(WORKER)));
        let params: [&dyn Encode; 7] =
            [&self.cluster_name, &username, &password, &"RST", &RELEASE, &"filbert-client", &labels];
        params.iter().for_each(|param| param.frames(writer));
    }
}

impl Decode for Credentials {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        let (cluster_name, client) = reader.take()?;
        let (user, password): (Option<String>, Option<String>) = reader.take()?;
        let login =
            user.filter(|user| !user.is_empty()).map(|user| Login { user, password: password.unwrap_or_default() });
        let (_client_type, (_release, _client_name)): (String, (String, String)) = reader.take()?;
        let labels: Vec<String> = reader.take()?;
        let has = |wanted| labels.iter().any(|label| label == wanted);
        Ok(Self { cluster_name, client, extensions: has(EXTENSIONS), is_worker: has(WORKER), login })
    }
}

/// A member's answer to good [`Credentials`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Welcome {
    /// The member that answers.
    pub member: Uuid,
    /// Where it is reached.
    pub address: String,
    /// Nil until the member has joined a cluster.
    pub cluster: Uuid,
    /// The members, as far as this one knows.
    pub members: Versioned<Vec<MemberInfo>>,
    /// Their partitions.
    pub owners: Versioned<Owners>,
    /// The version of the extensions that the member understands. Hazelcast's is zero.
    pub extensions: u8,
}

impl Welcome {
    /// The version of the extensions from which a write may come with a [`Ticket`](crate::Ticket).
    pub const TICKETS: u8 = 2;
}

impl ReplyTo {
    /// Appends the answer to good credentials, or with `None` to bad ones.
    pub fn write_welcome(self, out: &mut BytesMut, welcome: Option<&Welcome>) {
        let status = if welcome.is_some() { AUTHENTICATED } else { CREDENTIALS_FAILED };
        let address = welcome.map(|welcome| Address(welcome.address.clone()));
        let nothing = Welcome::default();
        let welcome = welcome.unwrap_or(&nothing);
        let failover = false;
        let tpc_ports = None::<&str>;
        let tpc_token = None::<&str>;
        let mut pairs = vec![("clusterVersion", "5.7")];
        let extensions = welcome.extensions.to_string();
        pairs.extend((welcome.extensions > 0).then_some((EXTENSIONS, &*extensions)));
        self.respond(
            out,
            &[
                &status,
                &address,
                &welcome.member,
                &SERIALIZATION_VERSION,
                &RELEASE,
                &(PartitionId::COUNT as u32),
                &welcome.cluster,
                &failover,
                &tpc_ports,
                &tpc_token,
                &welcome.members,
                &welcome.owners,
                &pairs,
            ],
        );
    }
}

impl Message {
    /// Reads the answer to a [`Call::Authenticate`](super::Call::Authenticate).
    ///
    /// # Errors
    /// The member turned the client away, or is not one that the client can use.
    pub fn welcome(&self) -> Result<Welcome> {
        let mut reader = self.response()?;
        if reader.take::<u8>()? != AUTHENTICATED {
            return Err(Error::new(ErrorKind::Denied, "the cluster's name, the user or the password is wrong"));
        }
        let (Address(address), member) = reader.take()?;
        let (_serialization, _release): (u8, String) = reader.take()?;
        let (partitions, cluster): (u32, _) = reader.take()?;
        if partitions as usize != PartitionId::COUNT {
            return Err(Error::unsupported(format!("the cluster has {partitions} partitions, not 271")));
        }
        let mut welcome = Welcome { member, address, cluster, ..Welcome::default() };
        // Members before Hazelcast 5.4 stop here, and those before 5.5 after the view.
        if let Ok((_failover, (_tpc_ports, _tpc_token))) = reader.take::<(bool, (Option<Ignored>, Option<Ignored>))>()
            && reader.has_frames()
        {
            (welcome.members, welcome.owners) = reader.take()?;
            let pairs: Vec<(String, String)> = if reader.has_frames() { reader.take()? } else { Vec::new() };
            welcome.extensions =
                pairs.iter().find(|(key, _)| key == EXTENSIONS).map_or(0, |(_, it)| it.parse().unwrap_or(1));
        }
        Ok(welcome)
    }
}

struct Ignored;

impl Framed for Ignored {}

impl Decode for Ignored {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        reader.frame().map(|_| Self)
    }
}

/// `host:port`, which travels as its two parts.
struct Address(String);

impl Framed for Address {}

impl Encode for Address {
    fn frames(&self, writer: &mut Writer<'_>) {
        let (host, port) = self.0.rsplit_once(':').unwrap_or((&self.0, ""));
        writer.composite(&[&host.trim_matches(['[', ']']), &port.parse::<i32>().unwrap_or(0)]);
    }
}

impl Decode for Address {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        let (host, port): (String, i32) = reader.composite(Reader::take)?;
        Ok(Self(if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }))
    }
}

struct MemberVersion;

impl Encode for MemberVersion {
    fn frames(&self, writer: &mut Writer<'_>) {
        writer.composite(&[&5_u8, &7_u8, &0_u8]);
    }
}

impl Framed for MemberInfo {}

impl Encode for MemberInfo {
    fn frames(&self, writer: &mut Writer<'_>) {
        let attributes = Vec::<String>::new();
        let other_addresses = Vec::<String>::new();
        let address = Address(self.address.clone());
        writer.composite(&[&address, &self.uuid, &attributes, &self.lite, &MemberVersion, &other_addresses]);
    }
}

impl Decode for MemberInfo {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        let (Address(address), (uuid, lite)) = reader.composite(Reader::take)?;
        Ok(Self { uuid, address, lite })
    }
}

impl Encode for Versioned<Vec<MemberInfo>> {
    fn fixed(&self, out: &mut BytesMut) {
        self.version.fixed(out);
    }

    fn frames(&self, writer: &mut Writer<'_>) {
        self.value.frames(writer);
    }
}

impl Decode for Versioned<Vec<MemberInfo>> {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        Ok(Self { version: reader.take()?, value: reader.take()? })
    }
}

// All the lists of partitions come first, and then all the members that they belong to.
impl Encode for Versioned<Owners> {
    fn fixed(&self, out: &mut BytesMut) {
        self.version.fixed(out);
    }

    fn frames(&self, writer: &mut Writer<'_>) {
        let numbers = |partitions: &[PartitionId]| Packed(partitions.iter().map(|p| p.index() as u32).collect());
        let (members, lists): (_, Vec<_>) = self.value.iter().map(|(member, list)| (*member, numbers(list))).unzip();
        (lists, Packed(members)).frames(writer);
    }
}

impl Decode for Versioned<Owners> {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        let version = reader.take()?;
        let (lists, Packed(members)): (Vec<Packed<u32>>, _) = reader.take()?;
        let partitions = |Packed(numbers): Packed<u32>| {
            numbers.into_iter().filter_map(|number| u16::try_from(number).ok()?.try_into().ok()).collect()
        };
        Ok(Self { version, value: members.into_iter().zip(lists.into_iter().map(partitions)).collect() })
    }
}
