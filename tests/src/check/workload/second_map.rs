//! A second map, whose values may be large, and which is cleared and destroyed now and then.

use filbert::{Client, Result};
use filbert_protocol::{DirectoryOp, Kind, MapOp, Request, Structure, Thread};

use super::{Feature, Worker};
use crate::check::history::{Access, Register, Saw, Value};

/// The second map's name.
pub const SECOND_MAP: &str = "checked-second";
pub(super) const KEYS: u32 = 8;
/// More than one frame, batch or block holds.
const LARGE: usize = 150_000;

impl Worker {
    pub(super) async fn use_the_second_map(&mut self) {
        let (key, value) = (Register::SecondKey(self.rng.u32(..KEYS)), self.history.fresh_value());
        let access = match self.rng.u32(..48) {
            0..20 => Access::Get,
            20..32 => Access::Set(value),
            32..42 => Access::Put(value),
            42..47 => Access::Delete,
            _ if self.rng.bool() => return self.empty(Request::Map(SECOND_MAP.into(), MapOp::Clear)).await,
            _ => {
                let structure = Structure::new(Kind::Map, &SECOND_MAP.into());
                return self.empty(Request::Directory(DirectoryOp::Destroy { structure })).await;
            }
        };
        self.access(key, access).await;
    }

    pub(super) async fn access_second(&self, key: u32, access: Access) -> Result<Saw> {
        let (map, key) = (self.client.map::<String, String>(SECOND_MAP), key.to_string());
        let text = |value: Value| {
            let is_large = self.features.contains(&Feature::LargeValues) && value.is_multiple_of(5);
            padded(value, if is_large { LARGE } else { 0 })
        };
        match access {
            Access::Get => map.get(&key).await.map(|text| Saw::Value(text.as_deref().map(unpadded))),
            Access::Set(value) => map.set(&key, &text(value)).await.map(|()| Saw::Nothing),
            Access::Put(value) => map.put(&key, &text(value)).await.map(|old| Saw::Value(old.as_deref().map(unpadded))),
            Access::Delete => delete(&self.client, SECOND_MAP, &key).await.map(|()| Saw::Nothing),
            _ => panic!("{access:?} is not among the choices"),
        }
    }

    async fn empty(&self, request: Request) {
        let accesses = (0..KEYS).map(|key| (Register::SecondKey(key), Access::Clear)).collect();
        let call = async { self.client.backend().call(request).await.map(|_| vec![Saw::Nothing; KEYS as usize]) };
        self.access_all(accesses, call).await;
    }
}

/// The `delete` of Hazelcast's clients, which the SDK has no call for.
pub async fn delete(client: &Client, map: &str, key: &str) -> Result<()> {
    let delete = MapOp::Delete { key: key.into(), by: Thread::NONE };
    client.backend().call(Request::Map(map.into(), delete)).await.map(drop)
}

/// The value and a length, repeated to about that length.
fn padded(value: Value, length: usize) -> String {
    let word = format!("{value}/{length} ");
    word.repeat(1 + length / word.len())
}

pub(super) fn unpadded(text: &str) -> Value {
    let mut numbers = text.split(['/', ' ']).map(|number| number.parse().ok());
    let read = numbers.next().flatten().zip(numbers.next().flatten());
    let whole = read.filter(|&(value, length)| padded(value, length as usize) == text);
    whole.unwrap_or_else(|| panic!("nobody wrote these {} bytes: {text:.40}", text.len())).0
}
