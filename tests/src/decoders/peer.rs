use filbert::fuzzing::{SEPARATOR, golden};

use super::{alone_and_in_runs, in_pieces};

pub(super) fn seeds(name: &str) -> Vec<Vec<u8>> {
    let length = |body: &[u8]| (body.len() as u32).to_le_bytes();
    match name {
        "frames" => {
            let frame = |body: Vec<u8>| [&length(&body)[..], &7_u64.to_le_bytes(), &body].concat();
            alone_and_in_runs(&Vec::from_iter(golden("copy-answer").into_iter().map(frame)), &[0; 12])
        }
        "handshake" => {
            let bodies = golden("hello").into_iter().chain(golden("greeting"));
            bodies.map(|body| [&[1, 0, 1, 0], &length(&body), &body[..]].concat()).collect()
        }
        // Most commands do nothing until a session has been opened, as the second sample does.
        "control-call" => {
            let calls = golden(name);
            in_pieces(&calls).iter().map(|rest| [&calls[1][..], rest].join(SEPARATOR)).collect()
        }
        _ => in_pieces(&golden(name)),
    }
}
