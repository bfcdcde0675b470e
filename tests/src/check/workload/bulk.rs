//! Calls on several keys at once. Each is written down as one access to each of its keys.

use super::{KEYS, NAME, Worker};
use crate::check::history::{Access, Register, Saw, Value};

const BATCH: usize = 4;

impl Worker {
    pub(super) async fn use_a_batch(&mut self) {
        let keys = self.rng.choose_multiple(0..KEYS, BATCH);
        let map = self.client.map::<u32, Value>(NAME);
        if self.rng.bool() {
            let read = async { Ok(map.get_all(&keys).await?.into_iter().map(Saw::Value).collect()) };
            self.access_all(keys.iter().map(|&key| (Register::Key(key), Access::Get)).collect(), read).await;
        } else {
            let entries = Vec::from_iter(keys.into_iter().map(|key| (key, self.history.fresh_value())));
            let accesses = entries.iter().map(|&(key, value)| (Register::Key(key), Access::Set(value))).collect();
            self.access_all(accesses, async { map.put_all(entries).await.map(|()| vec![Saw::Nothing; BATCH]) }).await;
        }
    }
}
