//! How the parameters that have several parts are laid out.

use std::time::Duration;

use bytes::BytesMut;

use super::{
    frame::{BEGIN, END, Reader, Writer},
    param::{Decode, Encode, Framed, millis},
};
use crate::{EntryView, Error, Name, Ownership, Result, Structure, TenancyId, Tenant, Thread, Ttl};

impl Encode for Thread {
    fn fixed(&self, out: &mut BytesMut) {
        self.id.fixed(out);
    }
}

impl Decode for Thread {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        Ok(Self { client: reader.client, id: reader.take()? })
    }
}

impl Encode for Tenant {
    fn fixed(&self, out: &mut BytesMut) {
        (self.tenancy, (self.thread, self.invocation)).fixed(out);
    }
}

impl Decode for Tenant {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        Ok(Self { tenancy: reader.take()?, thread: reader.take()?, invocation: reader.take()? })
    }
}

impl Encode for Option<Ownership> {
    fn fixed(&self, out: &mut BytesMut) {
        let holder = self.map_or((0, (TenancyId(-1), -1)), |hold| (hold.depth, (hold.tenancy, hold.thread)));
        (self.map(|hold| hold.token), holder).fixed(out);
    }
}

impl Decode for Option<Ownership> {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        let ((token, depth), (tenancy, thread)): ((Option<_>, _), _) = reader.take()?;
        Ok(token.map(|token| Ownership { token, depth, tenancy, thread }))
    }
}

/// A CP group. Hazelcast's id has two numbers besides the name, for which Filbert has no use.
pub(super) struct Group(Name);

impl Group {
    /// The group of `name@group`.
    pub(super) fn of(name: &str) -> Self {
        Self(Structure::grouped(name).split_once('@').map_or("", |(_, group)| group).into())
    }

    pub(super) fn qualify(&self, name: &str) -> Name {
        format!("{name}@{}", self.0).into()
    }
}

impl Encode for Group {
    fn frames(&self, writer: &mut Writer<'_>) {
        writer.composite(&[&self.0, &0_i64, &0_i64]);
    }
}

impl Decode for Group {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        reader.composite(Reader::take).map(Self)
    }
}

/// `name@group`, which travels as the group and then the name.
pub(super) struct Grouped(pub(super) Name);

impl Encode for Grouped {
    fn frames(&self, writer: &mut Writer<'_>) {
        (Group::of(&self.0), self.0.split('@').next().unwrap_or_default()).frames(writer);
    }
}

impl Decode for Grouped {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        let (group, name): (Group, Name) = reader.take()?;
        // It would put the structure in another partition than its tenancies.
        if name.contains('@') {
            return Err(Error::invalid(format!("`{name}` names a second group")));
        }
        Ok(Self(group.qualify(&name)))
    }
}

impl Framed for Structure {}

impl Encode for Structure {
    fn frames(&self, writer: &mut Writer<'_>) {
        let (service, name) = self.in_hazelcast();
        (name, service).frames(writer);
    }
}

impl Decode for Structure {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        let (name, service): (String, String) = reader.take()?;
        Self::from_hazelcast(&service, &name)
    }
}

/// A structure as a listing has it.
pub(super) struct ObjectInfo(pub(super) Structure);

impl Framed for ObjectInfo {}

impl Encode for ObjectInfo {
    fn frames(&self, writer: &mut Writer<'_>) {
        writer.frame(BEGIN, &[]);
        self.0.in_hazelcast().frames(writer);
        writer.frame(END, &[]);
    }
}

impl Decode for ObjectInfo {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        reader.begin()?;
        let (service, name): (String, String) = reader.take()?;
        reader.skip(END);
        Structure::from_hazelcast(&service, &name).map(Self)
    }
}

/// An optional duration that travels as `i64::MAX` when it is absent.
pub(super) struct Endless(pub(super) Ttl);

impl Encode for Endless {
    fn fixed(&self, out: &mut BytesMut) {
        self.0.map_or(i64::MAX, millis).fixed(out);
    }
}

impl Decode for Endless {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        let millis: i64 = reader.take()?;
        Ok(Self((1..i64::MAX).contains(&millis).then(|| Duration::from_millis(millis as u64))))
    }
}

/// What Hazelcast says of a statistic that it does not keep, as by default it keeps none.
const UNKEPT: i64 = -1;

impl Framed for EntryView {}

impl Encode for EntryView {
    fn frames(&self, writer: &mut Writer<'_>) {
        let Self { key, value, .. } = self;
        let cost = (key.size() + value.size()) as i64;
        let version = i64::from(self.version);
        let created = UNKEPT;
        let hits = UNKEPT;
        let times = (UNKEPT, (UNKEPT, UNKEPT));
        let [expires, ttl, max_idle] = [self.expires, self.ttl, self.max_idle].map(Endless);
        writer.composite(&[key, value, &cost, &created, &expires, &hits, &times, &version, &ttl, &max_idle]);
    }
}

impl Decode for EntryView {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        reader.composite(|fields| {
            let (key, value) = fields.take()?;
            let _cost_and_created = fields.fixed::<16>()?;
            let Endless(expires) = fields.take()?;
            let _hits_and_times = fields.fixed::<32>()?;
            let version = fields.take::<i64>()? as u32;
            let (Endless(ttl), Endless(max_idle)) = fields.take()?;
            Ok(Self { key, value, version, ttl, max_idle, expires })
        })
    }
}
