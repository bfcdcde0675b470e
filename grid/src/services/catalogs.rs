//! Requests for catalogs, and for the maps that stand for them. This member's own keepers answer.

use std::{sync::Arc, time::Duration};

use filbert_protocol::{CatalogOp, Reply, Request, Result};
use futures_util::future::BoxFuture;

use super::{Service, queries::Queries, survey::Survey};
use crate::data::catalogs::Catalogs;

pub(crate) struct CatalogService {
    pub(crate) catalogs: Arc<Catalogs>,
    pub(crate) survey: Arc<Survey>,
    pub(crate) queries: Arc<Queries>,
}

impl Service for CatalogService {
    fn call(&self, request: Request, retry_for: Duration) -> BoxFuture<'_, Result<Reply>> {
        Box::pin(async move {
            match request {
                Request::Catalog(name, CatalogOp::Keepers) => Ok(Reply::Keepers(self.survey.keepers(name).await)),
                Request::Catalog(name, op) => self.catalogs.execute(name, op, retry_for).await,
                query @ Request::Query(..) => self.queries.call(query, retry_for).await,
                as_map => self.catalogs.execute_as_map(as_map, retry_for).await,
            }
        })
    }
}
