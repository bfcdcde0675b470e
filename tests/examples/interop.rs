//! The Rust half of `tests/interop/python/test_exchange.py`: `write ADDRESS` stores values for the Python
//! client to read, and `read ADDRESS` checks the ones that it stored.

use std::fmt::Debug;

use anyhow::{Result, bail};
use filbert_client::{Client, Value};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Cart {
    owner: String,
    items: Vec<u32>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Vec::from_iter(std::env::args().skip(1));
    let (writing, address) = match &args[..] {
        [mode, address] if mode == "write" || mode == "read" => (mode == "write", address),
        _ => bail!("usage: interop write|read ADDRESS"),
    };
    let exchange = Exchange { client: filbert_client::connect(address).await?, writing };
    exchange.entry("text", String::from("héllo 🌰")).await?;
    exchange.entry("int", -7_i32).await?;
    exchange.entry("long", 1_i64 << 40).await?;
    exchange.entry("double", 2.5_f64).await?;
    exchange.entry("flag", true).await?;
    exchange.entry("bytes", vec![0_u8, 127, 255]).await?;
    exchange.entry("cart", Cart { owner: "ada".into(), items: vec![1, 2] }).await?;
    exchange.keys().await
}

struct Exchange {
    client: Client,
    writing: bool,
}

impl Exchange {
    async fn entry<V: Value + PartialEq + Debug>(&self, key: &str, value: V) -> Result<()> {
        let map = self.client.map::<String, V>(self.name());
        if self.writing {
            map.set(key, &value).await?;
        } else {
            assert_eq!(map.get(key).await?, Some(value), "at `{key}`");
        }
        Ok(())
    }

    /// Enough keys and items to show that both clients find the same partitions.
    async fn keys(&self) -> Result<()> {
        let (squares, set) = (self.client.map::<i32, i32>(self.name()), self.client.set::<String>(self.name()));
        for number in 0..300 {
            let item = format!("item-{number}");
            if self.writing {
                squares.set(&number, &(number * number)).await?;
                set.add(&item).await?;
            } else {
                assert_eq!(squares.get(&number).await?, Some(number * number));
                assert!(set.contains(&item).await?, "`{item}` is missing");
            }
        }
        Ok(())
    }

    fn name(&self) -> &'static str {
        if self.writing { "from-rust" } else { "from-python" }
    }
}
