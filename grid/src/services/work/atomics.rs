//! Functions of atomic values. A worker applies one, and its result is stored only over the value that it was given.

use filbert_protocol::{Data, Error, Kind, LongOp, Name, Plain, ReferenceOp, Reply, Request, Result, Task};

use super::context::{Context, value_of};
use crate::{data::router::unexpected_reply, services::misrouted};

pub(super) async fn serve_long(context: &Context, name: Name, op: LongOp) -> Result<Reply> {
    let (LongOp::Apply { function } | LongOp::Alter { function, .. }) = &op else { return Err(misrouted()) };
    loop {
        let Reply::Long(old) = context.call(Request::Long(name.clone(), LongOp::Get)).await? else {
            return Err(unexpected_reply());
        };
        let result = apply(context, Kind::Long, &name, function, Some(Plain::I64(old).into())).await?;
        let LongOp::Alter { answer, .. } = op else { return Ok(Reply::Value(result)) };
        let Some(Plain::I64(new)) = result.as_ref().and_then(Data::plain) else {
            return Err(Error::invalid("a function that alters an atomic long must give a long"));
        };
        let swap = LongOp::CompareAndSet { expected: old, value: new };
        if context.call(Request::Long(name.clone(), swap)).await? == Reply::Flag(true) {
            return Ok(Reply::Long(if answer == 0 { old } else { new }));
        }
    }
}

pub(super) async fn serve_reference(context: &Context, name: Name, op: ReferenceOp) -> Result<Reply> {
    let ReferenceOp::Apply { function, answer, alters } = op else { return Err(misrouted()) };
    loop {
        let old = value_of(context.call(Request::Reference(name.clone(), ReferenceOp::Get)).await?)?;
        let new = apply(context, Kind::Reference, &name, &function, old.clone()).await?;
        let swap = ReferenceOp::CompareAndSet { expected: old.clone(), value: new.clone() };
        if !alters || context.call(Request::Reference(name.clone(), swap)).await? == Reply::Flag(true) {
            return Ok(Reply::Value(match answer {
                1 => old,
                2 => new,
                _ => None,
            }));
        }
    }
}

async fn apply(
    context: &Context,
    kind: Kind,
    name: &Name,
    function: &Data,
    value: Option<Data>,
) -> Result<Option<Data>> {
    let task = Task::Apply { function: function.clone(), value };
    Ok(context.run(kind, name, task, context.deadline(name)).await?.value())
}
