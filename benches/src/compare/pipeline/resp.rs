//! The protocol of Valkey and Olric.

use std::{
    io::{BufRead, BufReader, Write},
    net,
};

use anyhow::{Context, Result, bail, ensure};
use bytes::{Buf, BytesMut};
use filbert_node::bench::KeyText;
use tokio::net::TcpStream;
use xxhash_rust::xxh64::xxh64;

use super::{Ask, Check, Dialect, MAP, Share, VALUE_BYTES};

const OLRIC_PARTITIONS: usize = 271;

#[derive(Clone)]
pub(crate) struct Resp {
    /// Each command up to its key.
    get: String,
    put: String,
    value: String,
    /// Replies come in the order of the requests.
    next_place: usize,
}

impl Resp {
    pub(crate) fn valkey() -> Self {
        Self::new(&["GET"], &["SET"])
    }

    pub(crate) fn olric() -> Self {
        Self::new(&["dm.get", MAP], &["dm.put", MAP])
    }

    fn new(get: &[&str], put: &[&str]) -> Self {
        let start = |words: &[&str], more: usize| {
            let words_text: String = words.iter().map(|word| format!("${}\r\n{word}\r\n", word.len())).collect();
            format!("*{}\r\n{words_text}${}\r\n", words.len() + more, KeyText::of(0).len())
        };
        Self { get: start(get, 1), put: start(put, 2), value: format!("\r\n${VALUE_BYTES}\r\n"), next_place: 0 }
    }
}

impl Dialect for Resp {
    async fn open(&self, _: &mut TcpStream) -> Result<Self> {
        Ok(self.clone())
    }

    fn write(&mut self, out: &mut BytesMut, ask: Ask, value: Option<&[u8]>) {
        self.next_place = 0;
        out.extend_from_slice(if value.is_some() { &self.put } else { &self.get }.as_bytes());
        out.extend_from_slice(KeyText::of(ask.key).as_bytes());
        if let Some(value) = value {
            out.extend_from_slice(self.value.as_bytes());
            out.extend_from_slice(value);
        }
        out.extend_from_slice(b"\r\n");
    }

    fn read(&mut self, input: &mut BytesMut, check: Option<Check<'_>>) -> Result<bool> {
        let Some(end) = input.iter().position(|&byte| byte == b'\n') else { return Ok(false) };
        let (line, rest) = input.split_at(end + 1);
        let length = match check {
            None if line == b"+OK\r\n" => line.len(),
            Some(check) if line == &self.value.as_bytes()[2..] => {
                let Some(value) = rest.get(..VALUE_BYTES as usize + 2) else { return Ok(false) };
                ensure!(check(self.next_place, &value[..VALUE_BYTES as usize]), "a value was never stored");
                line.len() + value.len()
            }
            _ => bail!("the server answered {}", line.escape_ascii()),
        };
        input.advance(length);
        self.next_place += 1;
        Ok(true)
    }
}

/// Each key with the member that owns it, as Olric's own client would route it.
pub(crate) fn olric_owners(address: &str, keys: u32) -> Result<Vec<Share>> {
    let table = routing_table(address)?;
    let partition = |key| xxh64(format!("{MAP}{}", &*KeyText::of(key)).as_bytes(), 0) % OLRIC_PARTITIONS as u64;
    Ok(Share::deal(keys, |key| &table[partition(key) as usize][0][0]))
}

/// Whether every member owns some partitions, and each has one owner and one backup.
pub(crate) fn olric_is_balanced(address: &str, members: usize) -> bool {
    routing_table(address).is_ok_and(|table| {
        let owners = std::collections::BTreeSet::from_iter(table.iter().flat_map(|[owners, _]| owners));
        owners.len() == members && table.iter().flatten().all(|addresses| addresses.len() == 1)
    })
}

/// For each partition, the addresses of its owners and of its backups.
fn routing_table(address: &str) -> Result<Vec<[Vec<String>; 2]>> {
    let mut socket = net::TcpStream::connect(address)?;
    socket.write_all(b"*1\r\n$20\r\ncluster.routingtable\r\n")?;
    let mut lines = BufReader::new(socket).lines();
    let mut line = move || anyhow::Ok(lines.next().context("the routing table is cut short")??);
    ensure!(line()? == format!("*{OLRIC_PARTITIONS}"), "there is no routing table yet");
    let mut table = Vec::new();
    for _ in 0..OLRIC_PARTITIONS {
        let mut row = [Vec::new(), Vec::new()];
        // The row's length and its number, which a member that relays it writes as a string.
        if line().and_then(|_| line())?.starts_with('$') {
            line()?;
        }
        for addresses in &mut row {
            for _ in 0..line()?.trim_start_matches('*').parse::<usize>()? {
                addresses.push(line().and_then(|_| line())?);
            }
        }
        table.push(row);
    }
    Ok(table)
}
