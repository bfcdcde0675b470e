use filbert_protocol::{Kind, Structure};

use super::{Follow, GapDetector, News, Notice};
use crate::{
    fuzzing::{decode, decode_each, push_to_client},
    link::Call,
};

pub(crate) fn follow(bytes: &[u8]) {
    decode::<Follow>(bytes);
}

pub(crate) fn marks(bytes: &[u8]) {
    let (mut gaps, source) = (GapDetector::default(), Structure { kind: Kind::Map, name: "m".into() });
    for (partition, marks) in decode_each::<<Follow as Call>::Answer>(bytes).flatten() {
        marks.into_iter().for_each(|mark| _ = gaps.on_watermark(&source, partition, mark));
    }
}

pub(crate) fn notices(bytes: &[u8]) {
    let mut gaps = GapDetector::default();
    for Notice { source, news, .. } in decode_each(bytes) {
        let News::Event(mark, event) = news else { continue };
        gaps.on_event(event.partition, mark);
        push_to_client(&source, &event);
    }
}
