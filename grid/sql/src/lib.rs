//! SQL for the Filbert data grid, on [Apache DataFusion](https://datafusion.apache.org).
//!
//! Give each member the engine, with `filbert::Config::new().sql(filbert_sql::DataFusion::default())`, and run statements
//! with `Client::sql`. The crate is empty without its feature `engine`.
//!
//! DataFusion plans and runs every query. This crate gives it Hazelcast's `dialect`, and maps as `table`s. It sends the
//! part of a plan that reads a map to the members that hold it (`scan`), and makes the `write`s of a statement.
#![cfg(feature = "engine")]

mod cells;
mod context;
mod dialect;
mod engine;
mod error;
mod functions;
mod information;
mod lookup;
mod metering;
mod planner;
mod postgres;
mod scan;
mod statement;
mod table;
mod write;

pub use engine::DataFusion;
pub use postgres::serve_postgres;
