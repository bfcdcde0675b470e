//! Hands a transaction's operations to its coordinator. Its queries are run here, since they may need a worker.

use filbert_protocol::{
    Data, Error, Found, Kind, Name, QueryOp, Reply, Request, Result, Structure, Task, TransactedOp, TransactionId,
};
use filbert_query::{Filter, Row};

use super::{context::Context, search};
use crate::data::router::unexpected_reply;

type Entries = Vec<(Data, Data)>;

pub(super) async fn serve(context: &Context, request: Request) -> Result<Reply> {
    // It may wait for another transaction of the same connection, whose commit must still be read.
    context.step_aside()?;
    let transactions = &context.parts.transactions;
    let structure = request.structure().map(|(kind, name)| Structure::new(kind, name));
    match (request, structure) {
        (Request::Transaction(op), _) => transactions.control(op, &context.origin.transactions).await,
        (Request::Transacted(map, id, op), Some(structure)) => {
            check_is_plain(context, &structure)?;
            match op {
                TransactedOp::Keys { filter } => {
                    Ok(Reply::Values(entries(context, id, &map, filter).await?.into_iter().map(|it| it.0).collect()))
                }
                TransactedOp::Values { filter } => {
                    Ok(Reply::Values(entries(context, id, &map, filter).await?.into_iter().map(|it| it.1).collect()))
                }
                TransactedOp::ContainsValue { value } => {
                    Ok(Reply::Flag(entries(context, id, &map, None).await?.iter().any(|it| it.1 == value)))
                }
                op => transactions.operate(id, structure, op).await,
            }
        }
        _ => Err(unexpected_reply()),
    }
}

/// Neither a store nor a catalog's keepers could commit together with the partitions.
fn check_is_plain(context: &Context, Structure { kind, name }: &Structure) -> Result<()> {
    if Structure::is_catalog(*kind, name) {
        return Err(Error::missing_feature("a catalog in a transaction"));
    }
    if *kind == Kind::Map && (context.settings.store_of(name).is_some() || Structure::is_cache(name)) {
        return Err(Error::missing_feature("a cache, or a map with a store, in a transaction"));
    }
    Ok(())
}

/// The committed entries that a filter admits, with the transaction's own writes in their places.
async fn entries(context: &Context, id: TransactionId, map: &Name, filter: Option<Data>) -> Result<Entries> {
    let written = context.parts.transactions.written_entries(id, map).await?;
    let Reply::Found(found) = search::serve(context, map, QueryOp::Entries { filter: filter.clone() }).await? else {
        return Err(unexpected_reply());
    };
    let Found::Entries(mut entries) = *found else { return Err(unexpected_reply()) };
    entries.retain(|(key, _)| !written.contains_key(key));
    let own = Vec::from_iter(written.into_iter().filter_map(|(key, value)| Some((key, value?))));
    entries.extend(match filter {
        Some(filter) if !own.is_empty() => admitted(context, map, filter, own).await?,
        _ => own,
    });
    Ok(entries)
}

async fn admitted(context: &Context, map: &Name, predicate: Data, entries: Entries) -> Result<Entries> {
    if !search::names_extractor(&context.settings, map, &[&predicate]) {
        let schemas = &context.parts.cluster.state().schemas;
        let verdicts = Filter::compile(&predicate).and_then(|filter| {
            entries.iter().map(|(key, value)| filter.matches(Row::new(key, value), schemas)).collect::<Result<Vec<_>>>()
        });
        if !verdicts.as_ref().is_err_and(Error::needs_code) {
            return Ok(entries
                .into_iter()
                .zip(verdicts?)
                .filter_map(|(entry, admits)| admits.then_some(entry))
                .collect());
        }
    }
    let task = Task::Filter { predicate, entries: entries.clone() };
    Ok(search::pick(entries, context.run(Kind::Map, map, task, context.deadline(map)).await?))
}
