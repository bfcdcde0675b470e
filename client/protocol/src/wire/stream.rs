//! A long reply that is encoded a part at a time, so that it is never in memory twice.

use bytes::BytesMut;

use super::{ReplyTo, frame::Writer, param::Encode};
use crate::{Data, Found, Reply};

/// A reply on its way out.
pub struct ReplyStream {
    to: ReplyTo,
    rest: Rest,
    has_begun: bool,
    size: usize,
}

enum Rest {
    /// The frames of a reply that is one list.
    Items(Box<dyn Iterator<Item = Option<Data>> + Send>),
    Whole(Reply),
}

impl ReplyStream {
    /// It gives the same bytes as [`ReplyTo::write`].
    pub fn new(to: ReplyTo, reply: Reply) -> Self {
        let size = reply.size();
        let values = |values: Vec<Data>| Rest::Items(Box::new(values.into_iter().map(Some)));
        let entries =
            |all: Vec<(Data, Data)>| Rest::Items(Box::new(all.into_iter().flat_map(<[_; 2]>::from).map(Some)));
        let rest = match reply {
            Reply::Values(all) => values(all),
            Reply::Entries(all) => entries(all),
            Reply::Found(found) => match *found {
                Found::Values(all) => values(all),
                Found::Entries(all) => entries(all),
                Found::Projected(parts) => Rest::Items(Box::new(parts.into_iter())),
                other => Rest::Whole(Reply::Found(other.into())),
            },
            other => Rest::Whole(other),
        };
        Self { to, rest, has_begun: false, size }
    }

    /// The [size](Reply::size) of what is left.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Appends about `wanted` more bytes, and says whether that was the end.
    pub fn encode(&mut self, out: &mut BytesMut, wanted: usize) -> bool {
        let items = match &mut self.rest {
            Rest::Items(items) => items,
            Rest::Whole(reply) => {
                self.to.write(out, reply);
                return true;
            }
        };
        let enough = out.len() + wanted;
        let mut writer = Writer::onto(out);
        if !std::mem::replace(&mut self.has_begun, true) {
            writer.begin_list_response(self.to);
        }
        while writer.len() < enough {
            let Some(item) = items.next() else {
                writer.end_list_response();
                return true;
            };
            self.size -= item.as_ref().map_or(0, Data::size_in_list);
            item.frames(&mut writer);
        }
        false
    }
}

#[test]
fn it_gives_the_bytes_of_the_whole_reply() {
    let to = ReplyTo { code: 0x01_23_00, correlation: super::Correlation(7) };
    let values = Vec::from_iter((0..50).map(|length| Data::from("x".repeat(length).as_str())));
    let entries = Vec::from_iter(values.iter().cloned().zip(values.iter().rev().cloned()));
    let parts = Found::Projected(vec![None, Some("a".into()), None]);
    let found = [Found::Values(Vec::new()), Found::Entries(entries.clone()), parts].map(|it| Reply::Found(it.into()));
    for reply in found.into_iter().chain([Reply::Values(values), Reply::Entries(entries), Reply::Count(1)]) {
        let (mut whole, mut streamed) = (BytesMut::new(), BytesMut::new());
        to.write(&mut whole, &reply);
        let mut stream = ReplyStream::new(to, reply);
        while !stream.encode(&mut streamed, 10) {}
        assert_eq!((streamed, stream.size()), (whole, 0));
    }
}

#[test]
fn a_value_behind_its_head_is_the_whole_reply() {
    let (to, value) = (ReplyTo { code: 0x01_02_00, correlation: super::Correlation(7) }, Data::from("value"));
    let (mut whole, mut parts) = (BytesMut::new(), BytesMut::new());
    to.write_value_head(&mut parts, value.size());
    parts.extend_from_slice(value.as_bytes());
    to.write(&mut whole, &Reply::Value(Some(value)));
    assert_eq!(parts, whole);
}
