//! JCache's expiry policies. The standard ones are read from their serialized form, so they need no worker.

use std::time::Duration;

use filbert_protocol::{
    Data, FOREVER, ObjectReader, Occasion,
    java::{Graph, Object, Value},
    type_id,
};

/// The ids of `HazelcastExpiryPolicy`.
const FACTORY: i32 = -13;
const CLASS: i32 = 21;

/// The constants of `TimeUnit` in their order, with their lengths.
const UNITS: [(&str, Duration); 7] = [
    ("NANOSECONDS", Duration::from_nanos(1)),
    ("MICROSECONDS", Duration::from_micros(1)),
    ("MILLISECONDS", Duration::from_millis(1)),
    ("SECONDS", Duration::from_secs(1)),
    ("MINUTES", Duration::from_secs(60)),
    ("HOURS", Duration::from_secs(3600)),
    ("DAYS", Duration::from_secs(86_400)),
];

/// How long an entry lives after each [`Occasion`]. `None` leaves that as it was.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Policy([Option<Duration>; 3]);

impl Policy {
    const ETERNAL: Self = Self([Some(FOREVER), None, None]);

    /// Reads a policy, or a factory of one. `None` if it is the user's own code.
    pub(super) fn read(data: &Data) -> Option<Self> {
        let mut reader = ObjectReader::of(data);
        if data.type_id() == Some(type_id::JAVA) {
            reader.int().ok()?;
            let graph = Graph::read(&mut reader).ok()?;
            return Self::of_object(&graph, graph.root, true);
        }
        reader.class(FACTORY, "policy").ok().filter(|&class| class == CLASS)?;
        let mut duration = || {
            let amount = i64::from_be_bytes(reader.array().ok()?);
            times(amount, UNITS.get(reader.count().ok()?)?.1).map(Some)
        };
        Some(Self([duration()?, duration()?, duration()?]))
    }

    pub(super) fn after(self, occasion: Occasion) -> Option<Duration> {
        self.0[occasion as usize]
    }

    fn of_object<'a>(graph: &Graph<'a>, value: Value<'a>, may_be_factory: bool) -> Option<Self> {
        let object = graph.instance(value)?;
        let duration = |field| duration(graph, object.field(field)?);
        let on =
            |occasions: [bool; 3]| duration("expiryDuration").map(|it| Self(occasions.map(|on| it.filter(|_| on))));
        match object.class {
            "javax.cache.configuration.FactoryBuilder$SingletonFactory" if may_be_factory => {
                Self::of_object(graph, object.field("instance")?, false)
            }
            "javax.cache.configuration.FactoryBuilder$ClassFactory" => {
                match graph.object(object.field("className")?)? {
                    Object::Text(class) if class == "javax.cache.expiry.EternalExpiryPolicy" => Some(Self::ETERNAL),
                    _ => None,
                }
            }
            "javax.cache.expiry.EternalExpiryPolicy" => Some(Self::ETERNAL),
            "javax.cache.expiry.CreatedExpiryPolicy" => on([true, false, false]),
            "javax.cache.expiry.AccessedExpiryPolicy" => on([true, true, false]),
            "javax.cache.expiry.ModifiedExpiryPolicy" => on([true, false, true]),
            "javax.cache.expiry.TouchedExpiryPolicy" => on([true, true, true]),
            "com.hazelcast.cache.HazelcastExpiryPolicy" => {
                Some(Self([duration("create")?, duration("access")?, duration("update")?]))
            }
            _ => None,
        }
    }
}

/// A `javax.cache.expiry.Duration`, or null.
fn duration<'a>(graph: &Graph<'a>, value: Value<'a>) -> Option<Option<Duration>> {
    if let Value::Null = value {
        return Some(None);
    }
    let object = graph.instance(value)?;
    let Value::Primitive(_, amount) = object.field("durationAmount")? else { return None };
    let Some(Object::Enum(unit)) = graph.object(object.field("timeUnit")?) else { return Some(Some(FOREVER)) };
    let (_, unit) = UNITS.iter().find(|(name, _)| name == unit)?;
    times(i64::from_be_bytes(amount.try_into().ok()?), *unit).map(Some)
}

fn times(amount: i64, unit: Duration) -> Option<Duration> {
    let nanos = u128::try_from(amount).ok()? * unit.as_nanos();
    Some(u64::try_from(nanos).map_or(FOREVER, Duration::from_nanos))
}
